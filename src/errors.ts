/** The stable codes of {@link PostriderError}. */
export type ErrorCode =
  | 'INVALID_OPTION'
  | 'INVALID_DURATION'
  | 'INVALID_TOPIC'
  | 'INVALID_PATTERN'
  | 'INVALID_DATA'
  | 'INVALID_FILTER'
  | 'INVALID_TRANSACTION'
  | 'TOO_LARGE'
  | 'NO_SECRET_QUEUE'
  | 'UNKNOWN_QUEUE'
  | 'QUEUE_NOT_EMPTY'
  | 'LEASE_LOST'
  | 'TIMEOUT'
  | 'CANCELLED'
  | 'STOPPED'
  | 'SCHEMA_OUTDATED'
  | 'SCHEMA_TOO_NEW'
  | 'MISSING_DEPENDENCY'
  | 'DATABASE_UNAVAILABLE'
  | 'DATABASE_ERROR'
  | 'OUTCOME_UNKNOWN'
  | 'CLOSED';

/** Every error that Postrider raises. Match on `code`; the message says how to mend the cause. */
export class PostriderError extends Error {
  override readonly name = 'PostriderError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** Shows a caller's value in an error message, briefly. */
export function show(value: unknown): string {
  // Slicing a string that was built by concatenation first copies all of it.
  if (typeof value === 'string' && value.length > 1_000_000) return `a text of ${value.length} characters`;
  if (typeof value === 'string') return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'object' && value !== null) return Array.isArray(value) ? 'a list' : 'an object';
  return String(value);
}
