import { defineContract, postgres15, postgresDriver } from '@prisma/orm-postgres/contract-builder';
import postgres from '@prisma/orm-postgres/runtime';
import { fromPrisma } from '../../dist/adapters/index.js';
import { connected } from './library.js';

const contract = defineContract(
  { requiredCapabilities: [...postgres15, ...postgresDriver] },
  ({ field, model, type }) => ({
    models: { Note: model('Note', { fields: { text: field.column(type.String()).id() } }).sql({ table: 'notes' }) },
  }),
);

const connect = (url: string) => postgres({ contract, url, verifyContractSignature: false });
export type Prisma8 = ReturnType<typeof connect>;
type Tx = Parameters<Parameters<Prisma8['transaction']>[0]>[0];

export function prisma8Pg(url: string) {
  const db = connect(url);
  return connected<Tx>({
    root: db,
    transaction: (work) => db.transaction(async (tx) => work(tx)),
    nested: (tx, work) => tx.transaction(async (inner) => work(inner)),
    write: (tx, text) => tx.orm.public.Note.create({ text }),
    adapt: fromPrisma,
    close: () => db.close(),
  });
}
