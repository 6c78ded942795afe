import { Ring } from './ring.js';

export type Pool = 'fair' | 'burst';

const FAILURES_IN_TROUBLE = 5;

/** Contenders that share one share of the pools: the lanes of a queue, or a task by itself. */
export class Group {
  fair = 0;
  burst = 0;
  readonly waiting: Record<Pool, Ring<Contender>> = { fair: new Ring(), burst: new Ring() };

  /** Whether it may take one more slot. */
  hasRoom(): boolean {
    return true;
  }
}

/** Something that takes turns at the slots: a lane or a task. */
export abstract class Contender {
  fair = 0;
  burst = 0;
  /** Attempts that have failed in a row. A time-out counts for five. */
  failures = 0;
  abstract readonly group: Group;

  get slots(): number {
    return this.fair + this.burst;
  }

  /** It runs one attempt at a time, in the burst pool if there is one, until one succeeds. */
  get troubled(): boolean {
    return this.failures >= FAILURES_IN_TROUBLE;
  }

  /** Whether it has work for one more slot of this pool. */
  abstract wants(pool: Pool): boolean;

  /** Takes a slot, which is its own until it gives it to `Pools.release`. */
  abstract take(pool: Pool): void;

  tally(result: 'succeeded' | 'failed' | 'timed out'): void {
    if (result === 'succeeded') this.failures = 0;
    else this.failures += result === 'failed' ? 1 : FAILURES_IN_TROUBLE;
  }
}

const burstSlots = ({ burst }: Group | Contender): number => burst;

/** The two fixed pools of slots, and whose turn it is at each. */
export class Pools {
  readonly size: Readonly<Record<Pool, number>>;
  readonly used: Record<Pool, number> = { fair: 0, burst: 0 };
  readonly #fairShare: number;
  readonly #waiting: Record<Pool, Ring<Group>> = { fair: new Ring(), burst: new Ring() };

  constructor(size: Record<Pool, number>) {
    this.size = size;
    this.#fairShare = Math.max(1, Math.floor(size.fair / 4));
  }

  /** Puts a contender in line for the pools that it may use, and takes it out of the others. Call it after any change. */
  review(contender: Contender, early = false): void {
    const { group, slots, troubled } = contender;
    const mayBeFair = slots === 0 && !(troubled && this.size.burst > 0);
    group.waiting.fair.keep(contender, mayBeFair && contender.wants('fair'), early);
    group.waiting.burst.keep(contender, !(troubled && slots > 0) && contender.wants('burst'), early);
    this.reviewGroup(group, early);
  }

  reviewGroup(group: Group, early = false): void {
    const room = group.hasRoom();
    this.#waiting.fair.keep(group, room && group.fair < this.#fairShare && group.waiting.fair.size > 0, early);
    this.#waiting.burst.keep(group, room && group.waiting.burst.size > 0, early);
  }

  /** Hands out one free slot: a fair one by turns, or else a burst one to whoever has fewest. False if none can go. */
  grant(): boolean {
    const { used, size } = this;
    const fair = used.fair < size.fair && this.#waiting.fair.next()?.waiting.fair.next();
    const contender =
      fair || (used.burst < size.burst && this.#waiting.burst.lightest(burstSlots)?.waiting.burst.lightest(burstSlots));
    if (!contender) return false;
    const pool = fair ? 'fair' : 'burst';
    this.#count(contender, pool, 1);
    contender.take(pool);
    return true;
  }

  release(contender: Contender, pool: Pool): void {
    this.#count(contender, pool, -1);
  }

  #count(contender: Contender, pool: Pool, change: number): void {
    if (pool === 'fair') {
      this.used.fair += change;
      contender.fair += change;
      contender.group.fair += change;
    } else {
      this.used.burst += change;
      contender.burst += change;
      contender.group.burst += change;
    }
  }
}
