import { DataSource, type DataSourceOptions, type EntityManager } from 'typeorm';
import { fromTypeOrm } from '../../dist/adapters/index.js';
import { connected } from './library.js';

async function typeOrmOn(options: DataSourceOptions) {
  const source = await new DataSource(options).initialize();
  return connected<EntityManager>({
    root: source.manager,
    transaction: (work) => source.transaction(async (manager) => work(manager)),
    nested: (manager, work) => manager.transaction(async (inner) => work(inner)),
    write: (manager, text) => manager.sql`insert into notes values (${text})`,
    adapt: fromTypeOrm,
    close: () => source.destroy(),
  });
}

export const typeOrmPg = (url: string) => typeOrmOn({ type: 'postgres', url });

/** This one hands over the QueryRunner. */
export async function typeOrmSqlite(database: string) {
  const library = await typeOrmOn({ type: 'better-sqlite3', database });
  return connected<EntityManager>({ ...library, adapt: (manager) => fromTypeOrm(manager?.queryRunner ?? manager) });
}
