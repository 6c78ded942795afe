import { Account, goesBefore, Ledger, type Place } from './accounts.js';
import { Heap } from './heap.js';
import type { Standing } from './reserve.js';

/** The scheduler's records of queues, lanes and slots. Only the scheduler and its waiting list change them. */

/** The waiting lanes of one queue that have the same standing. */
export class Line<T> {
  readonly queue: QueueShare<T>;
  readonly standing: Standing;
  readonly lanes = new Heap<LaneShare<T>>((a, b) => goesBefore(a.account, b.account));
  /** The heap of lines that it is in, while it has lanes and its queue has room. */
  level: Heap<Line<T>> | undefined;
  heapIndex = 0;
  /** Copies of the places of its queue and of its first lane, since a heap's items may only change one at a time. */
  readonly queuePlace: Place = { key: 0, turn: 0 };
  readonly lanePlace: Place = { key: 0, turn: 0 };

  constructor(queue: QueueShare<T>, standing: Standing) {
    this.queue = queue;
    this.standing = standing;
  }
}

export class QueueShare<T> {
  readonly id: string;
  readonly account: Account;
  /** That of its lanes. */
  readonly ledger = new Ledger();
  readonly lines: Line<T>[] = [];
  /** The most slots that it may hold at present. */
  limit = Number.POSITIVE_INFINITY;
  /** Of its lanes that hold slots, how many are known to be quick, and how many are not. */
  quickLanes = 0;
  slowLanes = 0;
  /** Whether any attempt of its lanes has ever been quick. */
  hasBeenQuick = false;

  constructor(id: string, ledger: Ledger) {
    this.id = id;
    this.account = new Account(ledger);
  }

  lineOf(standing: Standing): Line<T> | undefined {
    for (const line of this.lines) if (line.standing === standing) return line;
    return undefined;
  }

  /** How many of its lanes are waiting for a slot. */
  get waiting(): number {
    return this.lines.reduce((sum, { lanes }) => sum + lanes.size, 0);
  }

  /** How many of those are known to be quick. */
  get quickWaiting(): number {
    return (this.lineOf('quick-and-idle')?.lanes.size ?? 0) + (this.lineOf('quick')?.lanes.size ?? 0);
  }
}

/** Whether a lane has use for one more slot. One that is `blocked` has none for now, and keeps its place in line. */
export type Demand = 'none' | 'blocked' | 'slot';

export class LaneShare<T> {
  readonly queue: QueueShare<T>;
  readonly tenant: string;
  readonly account: Account;
  /** What its slots are given to. */
  readonly owner: T;
  demand: Demand = 'none';
  /** As `nextDuration` gives it. Undefined until an attempt has ended, and Infinity after a time-out. */
  lastDuration: number | undefined;
  /** For how long the oldest of its attempts had run at the last tick. */
  oldestAge = 0;
  inCrowd = false;
  /** Whether it is counted in its queue's `quickLanes`, and in its `slowLanes`. */
  quick = false;
  slow = false;
  line: Line<T> | undefined;
  heapIndex = 0;

  constructor(queue: QueueShare<T>, tenant: string, owner: T) {
    this.queue = queue;
    this.tenant = tenant;
    this.owner = owner;
    this.account = new Account(queue.ledger);
  }

  get duration(): number | undefined {
    return this.lastDuration === undefined ? undefined : Math.max(this.lastDuration, this.oldestAge);
  }
}

export type Pool = 'fair' | 'burst';

/** A slot that has been given to a lane. It is reserved until it is started. */
export interface Slot {
  readonly pool: Pool;
}

/** A slot as the scheduler knows it. */
export interface GrantedSlot<T> extends Slot {
  readonly lane: LaneShare<T>;
  startedAt: number | undefined;
  /** Its place among those that run. */
  place: number;
}
