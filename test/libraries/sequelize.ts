import { Sequelize, type Transaction } from 'sequelize';
import { fromSequelize } from '../../dist/adapters/index.js';
import { connected } from './library.js';

export function sequelizePg(url: string) {
  const sequelize = new Sequelize(url, { logging: false });
  return connected<Transaction>({
    root: sequelize,
    transaction: (work) => sequelize.transaction(async (t) => work(t)),
    nested: (transaction, work) => sequelize.transaction({ transaction }, async (t) => work(t)),
    write: (transaction, text) => sequelize.getQueryInterface().bulkInsert('notes', [{ text }], { transaction }),
    adapt: fromSequelize,
    close: () => sequelize.close(),
  });
}
