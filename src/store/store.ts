import type { Transaction } from '../api/transaction.js';
import { PostriderError } from '../errors.js';
import type { Eventually } from '../eventually.js';
import type * as Records from './records.js';
import type * as Reports from './reports.js';

/** The writes that can join a caller's transaction. With a synchronous one they answer at once. */
export interface Writes {
  /** The queues that changed after version `since`. */
  catalog(since: number): Eventually<Records.CatalogChanges>;
  /** `wake` is announced once the messages are committed. */
  publish(publication: Records.Publication, wake: Records.Wake): Eventually<Records.Stored | 'stale'>;
  cancel(filter: Reports.Filter): Eventually<Reports.Cancelled>;
}

export interface Joined extends Writes {
  /** Ends a held delivery as delivered. False when its claim no longer holds it. */
  complete(outcome: Records.Outcome): Eventually<boolean>;
}

/** What workers ask of a store. None of it waits for a row that somebody else has locked. */
export interface WorkStore {
  /** Promotes due timers, moves ordered keys on, and looks for ready lanes. */
  poll(survey: Records.Survey | null): Promise<Records.Polled>;
  /** Reads what a limited queue's asks could take. They all name the same queue. */
  gauge(asks: Records.Ask[], suspects: boolean): Promise<Records.Gauge>;
  claim(request: Records.ClaimRequest): Promise<Records.Claimed>;
  renew(tokens: string[], lease: number): Promise<Records.Renewal>;
  settle(settlement: Records.Settlement): Promise<Records.Settled | 'stale'>;
  /** Revokes some lapsed claims and gives their deliveries, along with unclaimed ones that are past their deadline. */
  overdue(): Promise<Records.Row[]>;
  /** The deliveries that these claims still hold. */
  held(holds: Records.Hold[]): Promise<Records.Row[]>;
  /** Deletes one small batch of history that is older than `keep`. True if there may be more. */
  prune(keep: number): Promise<boolean>;
  /** Records that a worker is alive and which breakers it has open. A null report signs it off. */
  report(worker: string, report: string | null, breakers: number[]): Promise<void>;
}

/** What operators ask of a store. */
export interface AdminStore {
  /** Writes the queues as one new catalog version, unless the catalog has moved on from `version`. */
  saveQueues(version: number, queues: Records.QueueWrite[]): Promise<boolean>;
  list(filter: Reports.Filter, page: Reports.Page): Promise<Reports.Listed[]>;
  count(filter: Reports.Filter, cap: number): Promise<number>;
  reschedule(filter: Reports.Filter, at: number | null, wait: number): Promise<number>;
  redrive(filter: Reports.Filter): Promise<number>;
  discard(filter: Reports.Filter): Promise<number>;
  /** Each count stops at `cap`. */
  tally(queues: number[], cap: number): Promise<Reports.Tally[]>;
  backlogs(queues: number[], cap: number, limit: number): Promise<Reports.Backlog[]>;
  upcoming(queues: number[], cap: number, step: number, span: number): Promise<Reports.Upcoming[]>;
  unrouted(cap: number): Promise<Reports.Unrouted[]>;
  workers(): Promise<Reports.Presence[]>;
  /** A page of messages, by id, that were published at `since` or later. */
  kept(since: number, after: string, limit: number): Promise<Reports.Kept[]>;
  /** Gives the queue those of the messages that it never got. */
  replay(replay: Reports.Replay): Promise<number>;
  /** Raises a schedule's last slot to `slot`, and gives it. A new or changed schedule starts from now. */
  schedule(name: string, spec: string, slot: number): Promise<{ now: number; last: number }>;
  /** How many secrets are stored unencrypted, up to `cap`, and the age of the database's oldest snapshot. */
  inspect(cap: number): Promise<{ plainSecrets: number; oldestSnapshotAge: number | null }>;
}

/**
 * Requests that are made while earlier ones are being worked on. Their answers count only once all have committed, and
 * a retry goes through them again.
 */
export interface Series<Request, Answer> extends Iterable<Request> {
  answer(position: number, answer: Answer): void;
}

/** The one contract between the engine and a database: batch operations, and no policy. */
export interface Store extends Writes {
  readonly work: WorkStore;
  readonly admin: AdminStore;
  /** Stores parts in one transaction. If one is null or stale, or meets a lock, it writes nothing and gives false. */
  publishParts?(parts: Series<Records.Publication | null, Records.Stored>): Promise<boolean>;
  /** Refuses anything but an open transaction on this database. */
  join(tx: Transaction): Eventually<Joined>;
  /** Tells workers in every process. */
  announce(wake: Records.Wake): void;
  /** Gives a function that stops listening. */
  listen(listener: (wake: Records.Wake) => void): () => void;
  close(): Promise<void>;
}

export interface StoreOptions {
  schema: string;
  migrate: boolean;
  /** The most connections to open to PostgreSQL. */
  maxConnections?: number;
  /** A test clock's time, which then stands in for the database's in everything but leases. */
  now: () => number | null;
}

/** A statement gave way to somebody's lock and wrote nothing. Publishing and settling try again by themselves. */
export class Contended extends PostriderError {
  constructor(reason: string) {
    super('DATABASE_UNAVAILABLE', `Another transaction holds a lock that this needs (${reason}). Nothing was written.`);
  }
}
