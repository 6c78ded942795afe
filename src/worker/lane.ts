import { Alarm, realClock } from '../clock.js';
import { bookable } from '../policy/limits.js';
import type { Block } from './block.js';
import { Bookmark } from './bookmark.js';
import type { Crew } from './crew.js';
import { Fifo } from './fifo.js';
import type { Hold } from './hold.js';
import type { Outlet } from './outlet.js';
import { Contender, type Pool } from './pools.js';
import type { Taken } from './stock.js';

/** A lane claims ahead only as much as it can run in this many milliseconds. */
export const HORIZON = 50;
/** For handlers slower than this, nothing is claimed ahead. */
export const SLOW = 200;
/** Handlers this quick are fed by claiming ahead. Holding burst slots for a round trip would only idle them. */
const BRISK = 2;
const MOST_AHEAD = 3000;

/**
 * One tenant's deliveries in one queue, as one worker sees them. A slot that it is given either starts a delivery that
 * was claimed ahead, or stays reserved until a claim brings one.
 */
export class Lane extends Contender {
  readonly group: Outlet;
  readonly tenant: string;
  readonly buffer = new Fifo<Taken>();
  readonly reserved: Pool[] = [];
  readonly bookmark = new Bookmark();
  /** The store is believed to hold due deliveries. */
  ready = false;
  /** It is believed to hold many, so that claiming ahead is worth a statement. */
  backlogged = false;
  /** Claims in flight together can answer out of order, so that is kept for backlogs that fill large ones. */
  overlaps = false;
  hasSuspect = false;
  /** Counts wake-ups, so that a claim can tell whether one came while it was away. */
  wakes = 0;
  /** Deliveries asked for in claims that have not answered yet. */
  asked = 0;
  /** The due time of what waits in the store, as far as it is known. */
  dueSince = 0;
  /** When its latest successful attempt started. */
  lastSuccess = 0;
  metOutage = false;
  /** When an outage was last shown to be the destination's, and the message that met the present one first. */
  lastRealOutage = 0;
  firstToFail: string | undefined;
  /** The next probe looks past this rank first, so that one delivery of high priority cannot be every probe. */
  probedRank: number | null = null;
  hold: Hold | undefined;
  block: Block | undefined;
  readonly #crew: Crew;
  #pace: number | undefined;
  #ripening: Alarm | undefined;
  #sweep: Alarm | undefined;

  constructor(crew: Crew, outlet: Outlet, tenant: string) {
    super();
    this.#crew = crew;
    this.group = outlet;
    this.tenant = tenant;
  }

  /** The slot time that one delivery takes. A new lane is taken to be like the rest of its queue. */
  get pace(): number {
    return this.#pace ?? this.group.pace;
  }

  /** How many more deliveries its reserved slots are waiting for. */
  get need(): number {
    return this.reserved.length * this.group.batchSize - this.buffer.size;
  }

  /** How many deliveries it should have claimed ahead. */
  get allowance(): number {
    if (this.probing || this.group.queue.rules.limits) return 0;
    const each = this.pace * this.group.batchSize > SLOW ? 0 : HORIZON / this.pace;
    return Math.min(Math.floor(each * Math.max(1, this.slots)), MOST_AHEAD);
  }

  get claimable(): boolean {
    return this.ready && !this.block?.active && this.group.open && this.hold?.slots !== 0;
  }

  /** For how much longer a batch that is not full waits for more. It holds no slot meanwhile. */
  get lingering(): number {
    const { batchSize, batchWait } = this.group;
    const first = batchWait > 0 && this.buffer.size < batchSize && !this.#crew.once ? this.buffer.first : undefined;
    return first && !first.row.suspect ? first.row.due + batchWait - this.#crew.now() : 0;
  }

  /** An outage holds it or its queue, so it runs only probes. */
  get probing(): boolean {
    return (this.hold ?? this.group.outages.breaker) !== undefined;
  }

  get idle(): boolean {
    return !this.ready && this.slots + this.asked + this.buffer.size === 0 && !this.#sweep?.pending;
  }

  wants(pool: Pool): boolean {
    if (this.hold && this.slots >= this.hold.slots) return false;
    if (this.need < 0 && this.lingering <= 0) return true;
    const limit = this.group.queue.rules.limits?.tenant;
    if (limit && (this.slots >= limit.concurrency || this.reserved.length >= bookable(limit))) return false;
    if (!this.claimable) return false;
    if (pool === 'fair' || this.troubled || this.pace > BRISK || this.allowance === 0) return true;
    return !this.backlogged && this.reserved.length === 0;
  }

  take(pool: Pool): void {
    this.reserved.push(pool);
    this.group.reserved++;
    this.serve();
  }

  /** Notes that the store has due deliveries for it. */
  wake(due: number, backlogged = false): void {
    const fresh = !this.ready && this.slots === 0;
    if (!this.ready) this.dueSince = due;
    this.ready = true;
    this.backlogged ||= backlogged;
    this.wakes++;
    this.review(fresh && !backlogged);
  }

  /** Stops it asking until it is woken again. */
  rest(): void {
    this.ready = false;
    this.serve();
  }

  /** It rests until a sweep from its head is next affordable. */
  sweepLater(wait: number): void {
    this.#sweep ??= new Alarm(realClock, () => {
      this.#crew.claimer.sweeps.delete(this);
      this.wake(this.#crew.now());
    });
    this.#crew.claimer.sweeps.add(this);
    this.#sweep.set(wait);
    this.ready = false;
  }

  measure(pace: number): void {
    // Slowness is believed at once, and speed by degrees.
    const known = this.#pace;
    this.#pace = Math.max(
      known === undefined || pace > 8 * Math.max(known, BRISK) ? pace : known + (pace - known) / 8,
      0.001,
    );
    this.group.measure(this.#pace);
  }

  stock(taken: Taken): void {
    if (taken.row.suspect) this.buffer.unshift(taken);
    else this.buffer.push(taken);
    this.#crew.stock.add(1, taken.work);
  }

  /** Starts what its reserved slots can start, and gives back those that nothing will come for. */
  serve(early = false): void {
    const { pools, runner } = this.#crew;
    while (this.reserved.length > 0 && this.buffer.size > 0 && this.#ripe()) {
      const batch = [this.#unstock()];
      const size = batch[0]!.row.suspect ? 1 : this.group.batchSize;
      while (batch.length < size && this.buffer.size > 0) batch.push(this.#unstock());
      runner.start(this, this.#unreserve(), batch);
    }
    const { lingering } = this;
    if (lingering > 0) this.#serveIn(lingering);
    if (this.asked === 0 && (!this.claimable || this.group.block.active)) {
      while (this.need >= this.group.batchSize || (lingering > 0 && this.reserved.length > 0))
        pools.release(this, this.#unreserve());
    }
    this.review(early);
  }

  /** Gives back what it has claimed and not started, at no cost in attempts. */
  giveBack(): void {
    this.#crew.claimer.quota += this.buffer.size;
    while (this.buffer.size > 0) this.#crew.recorder.add(this.#unstock(), { kind: 'released' });
    this.bookmark.reset();
    this.serve();
  }

  /** Brings its place in every line up to date. */
  review(early = false): void {
    const { pools, claimer, stock } = this.#crew;
    pools.review(this, early);
    claimer.review(this);
    if (this.buffer.size > 0) stock.lanes.add(this);
    else stock.lanes.delete(this);
    if (this.idle) this.group.forget(this);
    this.#crew.stir();
  }

  /** Cancels its timers. */
  dismiss(): void {
    this.hold?.lift();
    this.block?.clear();
    this.#ripening?.clear();
    this.#sweep?.clear();
    this.#crew.claimer.sweeps.delete(this);
  }

  #unstock(): Taken {
    const taken = this.buffer.shift()!;
    this.#crew.stock.add(-1, -taken.work);
    return taken;
  }

  #unreserve(): Pool {
    this.group.reserved--;
    return this.reserved.shift()!;
  }

  /** Whether the first delivery may start. If a rate says not yet, the lane is served again when it may. */
  #ripe(): boolean {
    const { row, startAt } = this.buffer.first!;
    const short = this.buffer.size < this.group.batchSize && !row.suspect;
    if (short && (this.asked > 0 || this.lingering > 0)) return false;
    const wait = startAt === 0 ? 0 : startAt - this.#crew.engine.clock.elapsed();
    if (wait > 0) this.#serveIn(wait);
    return wait <= 0;
  }

  #serveIn(wait: number): void {
    this.#ripening ??= new Alarm(this.#crew.engine.clock, () => this.serve());
    this.#ripening.set(wait);
  }
}
