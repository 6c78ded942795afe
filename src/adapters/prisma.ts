import { running } from '../api/running.js';
import type { PostgresTransaction } from '../api/transaction.js';
import { assertOpen } from './statement.js';

/** What Prisma hands to the callback of `prisma.$transaction`. */
export interface PrismaTransaction {
  /** Runs Postrider's statement, with its data as a bound parameter. */
  $queryRawUnsafe(sql: string, ...values: string[]): PromiseLike<unknown>;
  /** Only the client itself has it. */
  $connect?: undefined;
}

/**
 * Joins an interactive Prisma transaction on PostgreSQL.
 *
 * @example
 * await prisma.$transaction((tx) => post.publish('order/placed', order, { tx: fromPrisma(tx) }));
 */
export function fromPrisma(tx: PrismaTransaction): PostgresTransaction {
  const interactive = typeof tx?.$queryRawUnsafe === 'function' && !tx.$connect;
  assertOpen(interactive, 'fromPrisma', 'the tx of prisma.$transaction((tx) => …), not prisma itself');
  return running((sql, argument) => tx.$queryRawUnsafe(sql, argument));
}
