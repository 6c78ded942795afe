import { Alarm, realClock } from '../clock.js';
import type { Polled, Survey, Wake } from '../store/records.js';
import { WakeList } from '../store/wakes.js';
import type { Crew } from './crew.js';
import type { Outlet } from './outlet.js';

/** A worker that has just found work polls this often, and slows down by degrees while it finds none. */
const EAGER = 20;
const IDLE = 300;
const AFTER_FAILURE = 1000;
/** The most lanes that one survey should bring. */
const LANES = 2000;

/** Finds lanes with due work and keeps time. Polling alone is correct; wake-ups only make it quicker. */
export class Poller {
  /** When a poll last succeeded, by `performance.now`. */
  lastGood = performance.now();
  /** Counts what polls have found that a claim will not count. */
  progress = 0;
  readonly #crew: Crew;
  readonly #due: Alarm;
  readonly #routine = new Alarm(realClock, () => this.request());
  #polling: Promise<void> | undefined;
  #again = false;
  #interval = EAGER;
  #page = LANES / 2;
  /** A survey that is slow, as it is over many dead index entries, gets a fifth of the time at most. */
  #surveyAt = 0;

  constructor(crew: Crew) {
    this.#crew = crew;
    this.#due = new Alarm(crew.engine.clock, () => this.request());
  }

  get busy(): boolean {
    return this.#polling !== undefined;
  }

  readonly hear = ({ lanes, pollIn, cancelled }: Wake): void => {
    const { outlets, leases } = this.#crew;
    if (cancelled) leases.check();
    if (this.#crew.once) return;
    outlets.wake(lanes);
    if (pollIn === 0) this.request();
    else if (pollIn !== null) this.#due.set(pollIn);
  };

  /** Polls as soon as the poll in flight, if any, has ended. */
  request(): void {
    if (this.#crew.stopping || this.#crew.once) return;
    if (this.#polling) this.#again = true;
    else
      this.#start(false).catch(
        (error) => this.#crew.stopping || this.#crew.engine.events.trouble('Polling failed', error),
      );
  }

  /** Makes one poll that starts after this call, survey included. */
  async pollNow(): Promise<void> {
    while (this.#polling) await this.#polling.catch(() => {});
    if (!this.#crew.stopping) await this.#start(true);
  }

  /** Whether a survey has stopped part of the way through some queue's tenants. */
  get paging(): boolean {
    return [...this.#crew.outlets.byId.values()].some(
      (outlet) => outlet.open && outlet.cursor !== undefined && !this.#stocked(outlet),
    );
  }

  /** The next survey starts with each queue's first tenants. */
  rewind(): void {
    for (const outlet of this.#crew.outlets.byId.values()) outlet.cursor = undefined;
  }

  /** Fetches a crowded queue's next tenants once it is running short of them. */
  turnPage(outlet: Outlet): void {
    if (this.#stocked(outlet)) return;
    this.#surveyAt = 0;
    this.request();
  }

  stop(): void {
    this.#due.clear();
    this.#routine.clear();
  }

  #stocked({ crowded, waiting }: Outlet): boolean {
    return crowded && Math.max(waiting.fair.size, waiting.burst.size) > this.#page / 2;
  }

  #start(thorough: boolean): Promise<void> {
    this.#again = false;
    this.#routine.clear();
    this.#interval = Math.min(this.#interval * 1.5, IDLE);
    let wait = AFTER_FAILURE;
    this.#polling = this.#poll(thorough)
      .then(() => {
        wait = this.#again ? 0 : this.#interval;
      })
      .finally(() => {
        this.#polling = undefined;
        if (wait === 0) this.#polling = new Promise((resolve) => setImmediate(() => resolve(this.#resume())));
        else if (!this.#crew.stopping) this.#routine.set(wait);
      });
    return this.#polling;
  }

  #resume(): void {
    this.#polling = undefined;
    this.request();
  }

  async #poll(thorough: boolean): Promise<void> {
    const { engine, outlets, upkeep } = this.#crew;
    // The caller's turn ends first, since SQLite would answer inside it.
    await undefined;
    const askedAt = performance.now();
    const survey = thorough || askedAt >= this.#surveyAt ? this.#survey() : null;
    // A lane that waits for a slot does not claim, so only a survey can tell it that others have drained it.
    const waiting = survey ? outlets.waitingLanes() : [];
    const polled = await engine.store.work.poll(survey);
    this.#crew.setTime(polled.now);
    this.lastGood = performance.now();
    if (!survey) this.#interval = EAGER;
    else if (this.lastGood - askedAt > 10)
      this.#surveyAt = this.lastGood + Math.min(4 * (this.lastGood - askedAt), 1000);
    if (this.#crew.stopping) return;
    // The wait counts from when the database read its clock, and the next poll needs time to get there too.
    const lead = engine.clock.stored() === null ? Math.min(this.lastGood - askedAt, 1) : 0;
    if (polled.nextIn !== null && polled.nextIn > 0) this.#due.set(polled.nextIn - lead);
    const stale = polled.version > engine.catalog.version;
    if (stale) await engine.catalog.refresh();
    outlets.warnOfUnknown();
    if (stale || polled.nextIn === 0) {
      this.#again = true;
      this.progress++;
    }
    outlets.wake(polled.promoted);
    if (polled.promoted.length > 0) engine.store.announce(new WakeList().add({ lanes: polled.promoted }));
    if (survey) this.#wakeSurveyed(survey, polled.surveyed);
    this.#wakeSuspect(polled.suspects);
    for (const [lane, wakes] of waiting)
      if (lane.wakes === wakes && !lane.group.crowded && lane.group.open) lane.rest();
    upkeep.tend(polled.overdue);
  }

  #survey(): Survey {
    const survey: Survey = { queues: [], cursors: {}, page: this.#page };
    for (const [id, outlet] of this.#crew.outlets.byId) {
      if (!outlet.open || this.#stocked(outlet)) continue;
      survey.queues.push(id);
      if (outlet.cursor !== undefined) survey.cursors[id] = outlet.cursor;
    }
    return survey;
  }

  #wakeSurveyed({ queues, cursors, page }: Survey, surveyed: Polled['surveyed']): void {
    const { byId } = this.#crew.outlets;
    const found = new Map<number, { count: number; last: string }>();
    for (const [queue, tenant, due] of surveyed) {
      found.set(queue, { count: (found.get(queue)?.count ?? 0) + 1, last: tenant });
      const lane = byId.get(queue)!.lane(tenant);
      if (!lane.ready) this.#interval = EAGER;
      lane.wake(due, surveyed.length > 32);
    }
    for (const id of queues) {
      const outlet = byId.get(id)!;
      const { count = 0, last } = found.get(id) ?? {};
      outlet.cursor = count === page ? last : undefined;
      outlet.crowded = count === page || id in cursors;
      if (outlet.crowded) this.#interval = EAGER;
    }
    this.#page = Math.max(32, Math.floor(LANES / Math.max(2, found.size)));
  }

  #wakeSuspect(suspects: Polled['suspects']): void {
    const { outlets, claimer } = this.#crew;
    for (const [queue, tenant] of claimer.takesSuspects ? suspects : []) {
      const outlet = outlets.byId.get(queue);
      if (!outlet?.open) continue;
      const lane = outlet.lane(tenant);
      lane.hasSuspect = true;
      lane.wake(this.#crew.now());
    }
  }
}
