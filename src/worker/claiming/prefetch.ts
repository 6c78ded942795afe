import type { DeliveryRow } from '../../store/claims.js';
import type { Lease } from './leases.js';

/** A lane prefetches only as much as it can run in this many milliseconds. */
export const HORIZON = 50;
/** For handlers slower than this, nothing is prefetched. */
export const SLOW = 200;
/** Handlers this quick are fed by prefetching. Reserving slots for a round trip would only leave them idle. */
export const BRISK = 2;

/** The part of a queue's `concurrency` that one claim holds, for more deliveries than may run at once. */
export interface CapShare {
  /** Its deliveries that have not started. */
  buffered: number;
  /** How many more of them may run now. */
  free: number;
}

/** A delivery that this worker has claimed. */
export interface ClaimedDelivery {
  readonly row: DeliveryRow;
  readonly lease: Lease;
  /** When a rate allows it to start, by `Clock.elapsed`; 0 for at once. */
  readonly startAt: number;
  /** The slot time that it is expected to need. */
  readonly work: number;
  /** If it was prefetched under a cap: the share within which it has to run. */
  readonly capShare: CapShare | undefined;
  /** If it is the first of a digest: the others, which start with it. */
  members: ClaimedDelivery[] | undefined;
}

/** What a worker has claimed or asked for and not yet started. Bounding it leaves work for other workers. */
export class Prefetched {
  count = 0;
  work = 0;
  /** Slow attempts fill the slots, so what has been prefetched may not move for some time. */
  stalled = false;

  /** Whether a lane can count on prefetching to bring its turn soon. */
  get flowing(): boolean {
    return this.count > 0 && !this.stalled;
  }

  add(count: number, work: number): void {
    this.count += count;
    // Sums of fractions drift, so the total starts afresh whenever it can.
    this.work = this.count === 0 ? 0 : this.work + work;
  }
}
