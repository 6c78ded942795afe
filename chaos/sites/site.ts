import type { Evidence } from '../evidence.js';

export type StoreKind = 'sqlite' | 'postgres';

/** Where a run's database lives. It starts with the business tables in place. */
export interface Site {
  /** The path or URL of the database, with no proxy in the way. */
  readonly database: string;
  /** The business tables, and the places that hold a secret. */
  inspect(): Promise<Pick<Evidence, 'orders' | 'payments' | 'leaks'>>;
  close(): Promise<void>;
}
