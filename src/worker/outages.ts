import { lastOutage } from '../policy/outcomes.js';
import type { Row } from '../store/records.js';
import type { Crew } from './crew.js';
import { Hold } from './hold.js';
import type { Lane } from './lane.js';
import type { Outlet } from './outlet.js';

const LANES_TO_BREAK = 3;

/** What one worker knows of a queue's outages: which lanes are held, and whether the breaker holds them all. */
export class Outages {
  breaker: Hold | undefined;
  readonly #crew: Crew;
  readonly #outlet: Outlet;
  /** Tenants that have met an outage since the queue's last success. */
  readonly #streak = new Set<string>();

  constructor(crew: Crew, outlet: Outlet) {
    this.#crew = crew;
    this.#outlet = outlet;
  }

  /** Holds the lane or the queue, and gives the wait until the next probe. Only a `probe` lengthens that wait. */
  meet(lane: Lane, row: Row, probe: boolean): number {
    const { clock, log } = this.#crew.engine;
    const fields = { queue: this.#outlet.queue.name, tenant: lane.tenant || undefined };
    lane.metOutage = true;
    lane.probedRank = row.rank;
    lane.firstToFail ??= row.message;
    // A probe of some other delivery has failed too, so the fault is the destination's.
    const fresh = lane.lastSuccess <= lastOutage(row);
    if (this.breaker ? fresh : probe && row.message !== lane.firstToFail) lane.lastRealOutage = this.#crew.now();
    if (this.breaker) {
      if (probe) this.breaker.extend(1);
      this.#outlet.review();
      return this.breaker.wait;
    }
    this.#streak.add(lane.tenant);
    if (!lane.hold) {
      lane.hold = new Hold(clock, () => lane.review());
      log.write('warn', fields, 'The destination is down, so the lane is held');
    }
    if (probe || lane.hold.wait === 0) lane.hold.extend(this.#streak.size < LANES_TO_BREAK ? this.#streak.size : 1);
    lane.giveBack();
    if (this.#streak.size >= LANES_TO_BREAK) {
      this.#setBreaker(new Hold(clock, () => this.#outlet.review()));
      log.write('warn', { queue: fields.queue }, 'The destination is down for several tenants, so the queue is held');
    }
    return lane.hold.wait;
  }

  succeed(lane: Lane): void {
    if (this.#streak.size > 0) this.#streak.clear();
    lane.firstToFail = undefined;
    if (!lane.hold && !this.breaker) return;
    lane.hold?.lift();
    lane.hold = undefined;
    if (this.breaker) this.#setBreaker(undefined);
    this.#crew.engine.log.write('info', { queue: this.#outlet.queue.name }, 'The destination is back');
  }

  #setBreaker(breaker: Hold | undefined): void {
    this.breaker?.lift();
    this.breaker = breaker;
    breaker?.extend(1);
    this.#outlet.giveBack();
    this.#crew.upkeep.report();
  }
}
