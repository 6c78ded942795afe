import type { Row } from '../store/records.js';
import type { Lane } from './lane.js';
import type { Lease } from './leases.js';

/** A delivery that this worker has claimed. */
export interface Taken {
  readonly row: Row;
  readonly lease: Lease;
  /** When a rate allows it to start, by `Clock.elapsed`; 0 for at once. */
  readonly startAt: number;
  /** The slot time that it is expected to need. */
  readonly work: number;
}

/** What a worker has claimed or asked for and not yet started. Bounding it keeps work from being hoarded. */
export class Stock {
  count = 0;
  work = 0;
  /** Lanes that have claimed deliveries waiting. */
  readonly lanes = new Set<Lane>();

  add(count: number, work: number): void {
    this.count += count;
    // Sums of fractions drift.
    this.work = this.count === 0 ? 0 : this.work + work;
  }
}
