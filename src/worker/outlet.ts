import type { BatchHandler, Handler } from '../api/delivery.js';
import { bookable } from '../policy/limits.js';
import type { Queue } from '../queues/queue.js';
import { Block } from './block.js';
import type { Crew } from './crew.js';
import { Lane } from './lane.js';
import { Outages } from './outages.js';
import { Group } from './pools.js';
import { Ring } from './ring.js';

/** How many lanes a queue may have and still remember an idle one: for its pace, or for its troubles. */
const REMEMBERED = { paces: 100, troubles: 20_000 };

/** A queue as one worker serves it. */
export class Outlet extends Group {
  queue: Queue;
  readonly handler: Handler | BatchHandler;
  readonly batchSize: number;
  readonly batchWait: number;
  readonly lanes = new Map<string, Lane>();
  /** Lanes that should claim ahead. */
  readonly hungry = new Ring<Lane>();
  readonly block: Block;
  readonly outages: Outages;
  /** Slots that its lanes hold while they wait for a claim. */
  reserved = 0;
  /** Unknown at first, so nothing is claimed ahead. */
  pace = Number.POSITIVE_INFINITY;
  /** Its ready tenants fill more than one page of a survey, so each gets one claim and then makes way. */
  crowded = false;
  cursor: string | undefined;
  /** A claim is passing its gate. */
  atGate = false;
  /** Counts stored outcomes, so that a claim can tell whether a cap has made room while it was away. */
  settled = 0;
  lastStart: number;
  readonly #crew: Crew;

  constructor(crew: Crew, queue: Queue, handler: Handler | BatchHandler) {
    super();
    this.#crew = crew;
    this.queue = queue;
    this.handler = handler;
    [this.batchSize, this.batchWait] = typeof handler === 'function' ? [1, 0] : [handler.size, handler.wait];
    this.block = new Block(crew.engine.clock, () => this.review());
    this.outages = new Outages(crew, this);
    this.lastStart = crew.now();
  }

  get open(): boolean {
    const { paused, removed } = this.queue.stored;
    return !paused && !removed && !this.#crew.stopping;
  }

  override hasRoom(): boolean {
    const slots = this.fair + this.burst;
    if (this.outages.breaker && slots >= this.outages.breaker.slots) return false;
    const limit = this.queue.rules.limits?.queue;
    return !limit || (!this.block.active && slots < limit.concurrency && this.reserved < bookable(limit));
  }

  lane(tenant: string): Lane {
    let lane = this.lanes.get(tenant);
    if (!lane) {
      lane = new Lane(this.#crew, this, tenant);
      this.lanes.set(tenant, lane);
    }
    return lane;
  }

  forget(lane: Lane): void {
    const remarkable = lane.metOutage || lane.failures > 0;
    if (
      this.lanes.size <= (remarkable ? REMEMBERED.troubles : REMEMBERED.paces) ||
      this.lanes.get(lane.tenant) !== lane
    )
      return;
    lane.dismiss();
    this.lanes.delete(lane.tenant);
  }

  measure(pace: number): void {
    this.pace = Number.isFinite(this.pace) ? this.pace + (pace - this.pace) / 8 : pace;
  }

  redefine(queue: Queue): void {
    this.queue = queue;
    this.block.clear();
    for (const lane of this.lanes.values()) lane.block?.clear();
    this.giveBack();
  }

  /** Gives back all that its lanes have claimed and not started. */
  giveBack(): void {
    for (const lane of this.lanes.values()) lane.giveBack();
  }

  /** One of its deliveries is no longer running, in the store too. */
  relieve(tenant: string): void {
    this.settled++;
    this.block.relieve();
    this.lanes.get(tenant)?.block?.relieve();
  }

  review(): void {
    this.#crew.pools.reviewGroup(this);
    this.#crew.stir();
  }

  dismiss(): void {
    this.block.clear();
    this.outages.breaker?.lift();
    for (const lane of this.lanes.values()) lane.dismiss();
  }
}
