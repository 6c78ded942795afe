import type { HistoryStep } from '../policy/attempt-log.js';
import { LONGEST } from '../policy/duration.js';
import type { DeliveryRef, EndState } from './records.js';

/** What the store takes and gives when people look at deliveries and mend them. */

export type State = 'waiting' | 'running' | EndState;

export interface Filter {
  message?: string;
  queue?: number;
  topic?: string;
  tenant?: string;
  key?: string;
  states?: State[];
  since?: number;
  until?: number;
}

/** A page stops once it holds this many bytes of payload and history. */
export const PAGE_BYTES = 8_000_000;

export interface Page {
  limit: number;
  after: DeliveryRef | null;
  newestFirst: boolean;
}

export interface Listed extends DeliveryRef {
  state: State;
  topic: string;
  tenant: string;
  key: string | null;
  headers: string | null;
  json: string;
  rank: number;
  publishedAt: number;
  due: number;
  expires: number | null;
  endedAt: number | null;
  attempts: number;
  attemptLog: string | null;
  /** The note of a first attempt that succeeded, which has no log. */
  note: string | null;
  hadSecret: boolean;
}

export interface ListedPage {
  rows: Listed[];
  more: boolean;
}

/** Dead deliveries that a redrive left dead, by the first reason that applies to each. */
export interface Skipped {
  /** Its queue has been removed. */
  queueRemoved: number;
  /** It had a secret, which was erased when it died. */
  secretErased: number;
  /** A later message would have cancelled it, by `replace`, `cancelOn` or `debounce`. */
  superseded: number;
  /** Its `ttl` has passed. */
  expired: number;
}

/** Who or what changes deliveries, for their histories. */
export type Cause = Pick<HistoryStep, 'by' | 'byMessage' | 'note'>;

export const QUEUE_REMOVED: Cause = { note: 'Its queue was removed' };

/** What `deliveries.cancel` gives. */
export interface Cancelled {
  /** Deliveries that were waiting, and have ended. */
  cancelled: number;
  /** Deliveries in the middle of an attempt: their signals abort, and they are never retried. */
  running: number;
}

export interface QueueCounts extends Record<State, number> {
  queue: number;
  oldestDueAge: number | null;
  breakerOpen: boolean;
}

export interface Backlog {
  queue: number;
  tenant: string;
  due: number;
}

export interface Upcoming {
  queue: number;
  /** The start of a span of time. */
  at: number;
  count: number;
}

export interface Unrouted {
  topic: string;
  count: number;
}

/** A kept message, as much as a replay needs to route it. */
export interface KeptMessage {
  id: string;
  topic: string;
  tenant: string;
  key: string | null;
  replaces: boolean;
  /** It was sent to one named queue rather than by its topic. */
  direct: boolean;
}

export interface Replay {
  queue: number;
  messages: string[];
  delay: number;
  ttl: number | null;
}

/** Workers, and processes that declare queues, report this often. One that has been silent for `SILENCE` is gone. */
export const REPORT_EVERY = 5000;
export const SILENCE = 20_000;

export interface StoredWorker {
  id: string;
  age: number;
  report: string;
}

/** A process that has declared queues, and the fingerprints of its declarations as JSON. */
export interface StoredProcess {
  live: boolean;
  fingerprints: string;
}

/** A tenant's settings in one queue or, with a `queue` of 0, in all. A null is a setting that is not given. */
export interface StoredTenant {
  tenant: string;
  queue: number;
  weight: number | null;
  concurrency: number | null;
  rate: string | null;
  paused: boolean | null;
}

/** Settings to change. Those that are left out stay as they are. */
export type TenantChange = Pick<StoredTenant, 'tenant' | 'queue'> & Partial<StoredTenant>;

/** The end time of a discarded delivery. It is older than any `keep`, so the next pruning deletes the row. */
export const DISCARDED_AT = -LONGEST;

/** How many of a queue's ready deliveries, and of its others, `secretKeyIds` looks at. */
export const SECRETS_SAMPLED = 50;

/** The most deliveries that one call of `ended` answers for. */
export const ENDED_BATCH = 50;
