import { PostriderError } from '../../errors.js';
import { Contended } from '../store.js';

/** What a failure says about its statement. */
export type Failure =
  /** The server refused it, and would again. */
  | 'refused'
  /** It gave way to a lock, and wrote nothing. */
  | 'contended'
  /** It wrote nothing, and may work on another connection. */
  | 'unavailable'
  /** The connection broke, so it may or may not have committed. */
  | 'broken';

function sqlState(error: unknown): string | undefined {
  return error instanceof Error && 'severity' in error && 'code' in error ? String(error.code) : undefined;
}

export function classify(error: unknown, connected: boolean): Failure {
  const state = sqlState(error);
  // Class 08 is a connection's failure and 57P a shutdown; 53300 is "too many connections".
  if (state === undefined || /^(08|57P|53300)/.test(state)) return connected ? 'broken' : 'unavailable';
  // After a failover the old primary's sessions are read-only.
  if (state === '25006') return 'unavailable';
  return ['55P03', '40P01', '40001'].includes(state) ? 'contended' : 'refused';
}

/** The error for a caller. It leaves out the server's detail and context, which can quote a secret. */
export function explain(error: unknown, failure: Failure): Error {
  const { message, code } = error as { message?: string; code?: string };
  const reason = message || code || 'no reason given';
  const options = { cause: { code, message: reason } };
  switch (failure) {
    case 'contended':
      return new Contended(reason);
    case 'refused':
      return new PostriderError('DATABASE_ERROR', `PostgreSQL refused the request: ${reason}`, options);
    case 'unavailable':
      return new PostriderError(
        'DATABASE_UNAVAILABLE',
        `PostgreSQL is unavailable (${reason}). Nothing was written. Check the server and its address, and try again.`,
        options,
      );
    case 'broken':
      return new PostriderError(
        'OUTCOME_UNKNOWN',
        `The connection to PostgreSQL broke (${reason}), so the write may or may not have committed. A publish with an idempotencyKey is safe to repeat.`,
        options,
      );
  }
}
