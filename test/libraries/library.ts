import type { Database, Transaction } from '../../dist/index.js';

/** One library, connected to a database that has the table `notes (text)`. `Tx` is its own type of transaction. */
export interface Connected<Tx> {
  /** What Postrider should open, if not the same URL or path. */
  database?: Database;
  /** The object that starts transactions, which is easily passed by mistake. */
  root: unknown;
  /** Its transactions take no promises. */
  synchronous?: boolean;
  transaction(work: (tx: Tx) => unknown): unknown;
  /** A savepoint in an open transaction. */
  nested?(tx: Tx, work: (tx: Tx) => unknown): unknown;
  /** Writes a note as the application would. */
  write(tx: Tx, text: string): unknown;
  adapt(tx: Tx): Transaction;
  close(): unknown;
}

/** Infers `Tx`, so that the compiler checks each adapter against the library's real types. */
export const connected = <Tx>(library: Connected<Tx>): Connected<Tx> => library;
