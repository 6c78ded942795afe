import type { PostgresTransaction } from './transaction.js';

/** Makes a transaction of a function that runs SQL with one parameter, `$1`, and gives the rows. */
export function running(query: (sql: string, argument: string) => PromiseLike<unknown>): PostgresTransaction {
  return {
    async call(before, argument, after) {
      const [row] = (await query(`${before}$1${after}`, argument)) as [{ result: string }];
      return row.result;
    },
  };
}
