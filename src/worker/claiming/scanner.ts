import type { LaneScan, Polled } from '../../store/claims.js';
import type { Lane } from './lane.js';
import { type Lanes, MANY_LANES } from './lanes.js';
import type { Suspects } from './suspects.js';
import type { WorkerQueue } from './worker-queue.js';

/** The most lanes that one scan should bring. */
const MOST_LANES = 2000;

/** A scan that is on its way, with the lanes that it can show to be empty and their counts of wake-ups. */
export interface Scan {
  request: LaneScan;
  /** The ids of the queues that are scanned only for their quick tenants. */
  searched: Set<number>;
  doubted: [lane: Lane, wakes: number][];
}

export interface ScannerParts {
  lanes: Lanes;
  suspects: Suspects;
  /** How many of a queue's lanes are waiting for a slot. */
  waiting(queue: WorkerQueue): number;
  /** Whether long attempts fill the slots, so that lanes wait without claiming. */
  congested(): boolean;
  /** Whether a queue's waiting lanes are stuck behind slow attempts, while a quick one would get a slot. */
  letsQuickOvertake(queue: WorkerQueue): boolean;
  isQuick(queue: WorkerQueue, tenant: string): boolean;
}

/**
 * Pages through the lanes that have ready deliveries, and wakes them. A crowded queue's next page is read when the last
 * has been served. While slow attempts put that off, a search goes through the other pages for tenants known to be quick.
 */
export class Scanner {
  readonly #parts: ScannerParts;
  /** The last tenant that was found, for each queue that has more. */
  readonly #cursors = new Map<WorkerQueue, string>();
  /** The same for searches. */
  readonly #searchCursors = new Map<WorkerQueue, string>();
  #page = MOST_LANES / 2;

  constructor(parts: ScannerParts) {
    this.#parts = parts;
  }

  /** Whether a scan has stopped part of the way through some queue's tenants. */
  get paging(): boolean {
    return [...this.#cursors.keys()].some((queue) => queue.open && !this.hasEnough(queue));
  }

  /** The next scan starts with each queue's first tenants. */
  rewind(): void {
    this.#cursors.clear();
  }

  /** Whether a crowded queue still has enough tenants waiting to do without its next page. */
  hasEnough(queue: WorkerQueue): boolean {
    return queue.crowded && this.#parts.waiting(queue) > this.#page / 2;
  }

  begin(): Scan {
    const { lanes, congested, letsQuickOvertake } = this.#parts;
    const searched = new Set<number>();
    const request: LaneScan = { queues: [], cursors: {}, page: this.#page };
    for (const queue of lanes.queues) {
      const hasEnough = this.hasEnough(queue);
      if (!queue.open || (hasEnough && !letsQuickOvertake(queue))) continue;
      if (hasEnough) searched.add(queue.definition.id);
      const cursor = (hasEnough ? this.#searchCursors : this.#cursors).get(queue);
      request.queues.push(queue.definition.id);
      if (cursor !== undefined) request.cursors[queue.definition.id] = cursor;
    }
    // A lane that waits for a slot does not claim, so only a scan can tell it that others have drained it.
    const waiting = congested() ? lanes.all().filter(({ supply, requested }) => supply.ready && requested === 0) : [];
    return { request, searched, doubted: waiting.map((lane) => [lane, lane.supply.wakes]) };
  }

  /** Gives for how many milliseconds the oldest lane that is news here has been ready, or -1 if none is. */
  finish({ request, searched, doubted }: Scan, { scanned, suspects, now }: Polled): number {
    const { lanes, isQuick } = this.#parts;
    const found = new Map<number, { count: number; last: string }>();
    let oldestNews = -1;
    for (const [id, tenant, due] of scanned) {
      found.set(id, { count: (found.get(id)?.count ?? 0) + 1, last: tenant });
      const queue = lanes.queue(id);
      if (due === null || !queue || (searched.has(id) && !isQuick(queue, tenant))) continue;
      const lane = lanes.lane(id, tenant);
      if (lane?.supply.ready === false) oldestNews = Math.max(oldestNews, now - due, 0);
      lane?.wake(due, scanned.length > MANY_LANES);
    }
    for (const cursors of [this.#cursors, this.#searchCursors])
      for (const queue of cursors.keys()) if (!queue.open) cursors.delete(queue);
    for (const id of request.queues) {
      const queue = lanes.queue(id);
      if (!queue) continue;
      const { count = 0, last } = found.get(id) ?? {};
      const cursors = searched.has(id) ? this.#searchCursors : this.#cursors;
      if (count === request.page) cursors.set(queue, last!);
      else cursors.delete(queue);
      queue.crowded = searched.has(id) || count === request.page || id in request.cursors;
      queue.amongManyLanes = queue.crowded || scanned.length > MANY_LANES;
      if (queue.crowded) oldestNews = Number.POSITIVE_INFINITY;
    }
    this.#page = Math.max(32, Math.floor(MOST_LANES / Math.max(2, found.size)));
    this.#wakeSuspects(suspects, now);
    for (const [lane, wakes] of doubted) if (lane.supply.wakes === wakes && !lane.queue.crowded) lane.rest();
    return oldestNews;
  }

  /** The most suspected go first, since finding the killer is what ends the crashes. */
  #wakeSuspects(found: Polled['suspects'], now: number): void {
    const { lanes, suspects } = this.#parts;
    if (found.length === 0) suspects.noneLeft();
    const highest = Math.max(
      0,
      ...found.map(([, , suspicion]) => suspicion).filter((one) => suspects.isTrustedWith(one)),
    );
    const next = found.filter(([, , suspicion]) => suspicion === highest).slice(0, suspects.room(highest));
    for (const [queue, tenant] of next) {
      const lane = lanes.lane(queue, tenant);
      if (!lane) continue;
      lane.suspicion = highest;
      lane.wake(now, false);
      lane.recheck();
    }
  }
}
