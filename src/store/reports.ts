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
  trail: string | null;
  /** The note of a first attempt that succeeded, which has no trail. */
  note: string | null;
  hadSecret: boolean;
}

/** What `deliveries.cancel` gives. */
export interface Cancelled {
  /** Deliveries that were waiting, and have ended. */
  cancelled: number;
  /** Deliveries in the middle of an attempt: their signals abort, and they are never retried. */
  running: number;
}

export interface Tally extends Record<State, number> {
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
export interface Kept {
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

/** A worker reports every five seconds, so one that has been silent for this long is gone. */
export const SILENCE = 20_000;

export interface Presence {
  id: string;
  age: number;
  report: string;
}
