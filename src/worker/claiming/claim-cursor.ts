import type { DeliveryRow, Position } from '../../store/claims.js';

/** A claim from the head of a lane that takes less than this is cheap enough to make every time. */
const CHEAP = 4;
const LONGEST_GAP = 1000;

/**
 * Where a lane's last claim ended. PostgreSQL leaves dead index entries at the head of a busy lane, so claims resume
 * from here. About a tenth of the time goes to sweeps from the head, which find late commits and higher priorities.
 */
export class ClaimCursor {
  #position: Position | null = null;
  #sweepAt = 0;
  #gap = 0;

  /** Where the next claim should resume, or null if it is to be a sweep. */
  resume(now: number): Position | null {
    if (now < this.#sweepAt) return this.#position;
    this.#sweepAt = now + this.#gap;
    return null;
  }

  swept(took: number, now: number): void {
    this.#gap = took < CHEAP ? 0 : Math.min(took * 10, LONGEST_GAP);
    this.#sweepAt = now + this.#gap;
  }

  advance({ rank, due, message }: DeliveryRow): void {
    if (this.#position?.[0] !== rank || this.#position[1] <= due) this.#position = [rank, due, message];
  }

  untilSweep(now: number): number {
    return this.#sweepAt - now;
  }

  reset(): void {
    this.#sweepAt = 0;
  }
}
