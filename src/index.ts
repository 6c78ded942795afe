export type { BatchHandler, Delivery, Handler, Json } from './api/delivery.js';
export type * from './api/transaction.js';
export { GiveUp, Outage, RetryAfter, Snooze } from './api/verdicts.js';
export { type ErrorCode, PostriderError } from './errors.js';
export type { Duration } from './policy/duration.js';
