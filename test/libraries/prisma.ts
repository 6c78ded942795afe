import { PrismaPg } from '@prisma/adapter-pg';
import { fromPrisma } from '../../dist/adapters/index.js';
import { type Prisma, PrismaClient } from './generated/client.js';
import { connected } from './library.js';

export function prismaPg(url: string) {
  const adapter = new PrismaPg({ connectionString: url });
  const prisma = new PrismaClient({ adapter, transactionOptions: { maxWait: 30_000, timeout: 30_000 } });
  return connected<Prisma.TransactionClient>({
    root: prisma,
    transaction: (work) => prisma.$transaction(async (tx) => work(tx)),
    write: (tx, text) => tx.note.create({ data: { text } }),
    adapt: fromPrisma,
    close: () => prisma.$disconnect(),
  });
}
