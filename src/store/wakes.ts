import type { LaneRef, Wake } from './records.js';

/** Past this many lanes, a scan finds them more cheaply than a list would. */
const MOST_LANES = 24;

export const POLL_NOW: Wake = { lanes: [], pollIn: 0, cancelled: false };
export const CANCELLED: Wake = { lanes: [], pollIn: 0, cancelled: true };

/** Whether a hint has had no room for all its lanes. */
export function isOverflowing({ lanes, pollIn }: Wake): boolean {
  return lanes.length === MOST_LANES && pollIn === 0;
}

/** Gathers hints into one of bounded size. */
export class WakeList implements Wake {
  readonly lanes: LaneRef[] = [];
  pollIn: number | null = null;
  cancelled = false;

  get empty(): boolean {
    return this.lanes.length === 0 && this.pollIn === null && !this.cancelled;
  }

  /** Whether a hint only names lanes that this one does. */
  covers({ lanes, pollIn, cancelled }: Wake): boolean {
    return pollIn === null && !cancelled && lanes.every(([queue, tenant]) => this.#has(queue, tenant));
  }

  lane(queue: number, tenant: string): void {
    if (this.#has(queue, tenant)) return;
    if (this.lanes.length < MOST_LANES) this.lanes.push([queue, tenant]);
    else this.pollIn = 0;
  }

  poll(wait: number): void {
    this.pollIn = Math.max(0, Math.min(this.pollIn ?? wait, wait));
  }

  add({ lanes = [], pollIn = null, cancelled = false }: Partial<Wake>): this {
    for (const [queue, tenant] of lanes) this.lane(queue, tenant);
    if (pollIn !== null) this.poll(pollIn);
    this.cancelled ||= cancelled;
    return this;
  }

  #has(queue: number, tenant: string): boolean {
    return this.lanes.some((lane) => lane[0] === queue && lane[1] === tenant);
  }
}
