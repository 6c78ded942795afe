import { Alarm, realClock } from '../clock.js';
import { CLAIM_BYTES } from '../store/records.js';
import { Claim } from './claim.js';
import type { Crew } from './crew.js';
import { HORIZON, type Lane, SLOW } from './lane.js';
import type { Lease } from './leases.js';
import type { Outlet } from './outlet.js';
import { Ring } from './ring.js';

type Kind = 'needed' | 'ahead';

/** Claims for reserved slots are small and go by themselves, so that a quiet lane never waits for a large one. */
const IN_FLIGHT: Record<Kind, number> = { needed: 3, ahead: 2 };
const BATCH = 1000;
/** What a claim for reserved slots may bring beyond them. */
const EXTRA = 32;
const MOST_STOCK = 3000;
/** Bounds on what is claimed and unsettled, which bound a worker's memory. */
const MOST_OPEN = 8000;
const MOST_BYTES = 24_000_000;

/** The claim of a suspect. A process has one at a time, from asking until its outcome is stored. */
let solitary: { claim: Claim; claimer: Claimer } | undefined;

/** Decides which lanes claim how much, and when. */
export class Claimer {
  /** How many more deliveries it may claim, and the latest due time that it takes. Only `runDue` sets them. */
  quota = Number.POSITIVE_INFINITY;
  dueBy: number | null = null;
  claimed = 0;
  /** When a claim last failed, if none has succeeded since. */
  failingSince: number | undefined;
  /** Lanes that are waiting to sweep. */
  readonly sweeps = new Set<Lane>();
  readonly #crew: Crew;
  readonly #needy = new Set<Lane>();
  readonly #hungry = new Ring<Outlet>();
  readonly #flying: Record<Kind, number> = { needed: 0, ahead: 0 };
  readonly #pause: Alarm;
  #failures = 0;

  constructor(crew: Crew) {
    this.#crew = crew;
    this.#pause = new Alarm(realClock, () => crew.stir());
  }

  get inFlight(): number {
    return this.#flying.needed + this.#flying.ahead;
  }

  get takesSuspects(): boolean {
    return solitary === undefined;
  }

  review(lane: Lane): void {
    const { claimable, group } = lane;
    if (claimable && lane.asked === 0 && lane.need > 0 && !group.block.active) this.#needy.add(lane);
    else if (this.#needy.size > 0) this.#needy.delete(lane);
    const stocked = lane.buffer.size + lane.asked;
    const hungry =
      claimable &&
      lane.backlogged &&
      (lane.asked === 0 || lane.overlaps) &&
      lane.allowance - stocked >= Math.max(1, Math.min(BATCH, lane.allowance / 2));
    group.hungry.keep(lane, hungry);
    this.#hungry.keep(group, group.hungry.size > 0);
  }

  /** Notes that a lease has closed or been lost. */
  ended(lease: Lease): void {
    if (solitary?.claim.lease !== lease) return;
    solitary = undefined;
    this.#crew.poller.request();
  }

  stop(): void {
    if (solitary?.claimer === this) solitary = undefined;
  }

  plan(): void {
    if (this.#pause.pending || this.#crew.stopping) return;
    if (this.#needy.size + this.inFlight === 0) this.failingSince = undefined;
    while (this.#flying.needed < IN_FLIGHT.needed && this.#needy.size > 0 && this.#send('needed', this.#planNeeded()));
    while (this.#flying.ahead < IN_FLIGHT.ahead && this.#hungry.size > 0 && this.#send('ahead', this.#planAhead()));
  }

  #planNeeded(): Claim {
    const { leases } = this.#crew;
    const full = leases.bytes > MOST_BYTES || leases.open > 2 * MOST_OPEN;
    let claim = new Claim(this.#crew);
    let first: Outlet | undefined;
    for (const lane of this.#needy) {
      const { group } = lane;
      if (group.block.active) {
        lane.serve(true);
        continue;
      }
      if (this.quota <= claim.count) {
        if (this.inFlight + claim.count === 0) lane.rest();
        continue;
      }
      // However much the others hold, a lane that runs nothing gets its turn.
      if (group.atGate || (full && (lane.slots > lane.reserved.length || leases.open > 4 * MOST_OPEN))) continue;
      // A limited queue has a claim to itself.
      if (first && first !== group && (first.queue.rules.limits || group.queue.rules.limits)) continue;
      if (lane.hasSuspect && this.takesSuspects) {
        if (first) continue;
        lane.hasSuspect = false;
        claim = new Claim(this.#crew, true);
        claim.add(lane, 1);
        solitary = { claim, claimer: this };
        break;
      }
      first ??= group;
      const count = full ? group.batchSize : lane.need + Math.min(lane.allowance, EXTRA);
      claim.add(lane, Math.min(lane.probing ? 1 : count, this.quota - claim.count));
    }
    return claim;
  }

  /** Shares one batch among the hungry queues, and each queue's part among its lanes. */
  #planAhead(): Claim {
    const { stock, leases, pools, runner } = this.#crew;
    const claim = new Claim(this.#crew);
    const room = Math.min(BATCH, MOST_STOCK - stock.count, MOST_OPEN - leases.open);
    if (room < BATCH / 2 || leases.bytes > MOST_BYTES) return claim;
    const budget = HORIZON * Math.max(1, pools.size.fair + pools.size.burst - runner.olderThan(SLOW));
    if (stock.work > budget * 0.75) return claim;
    // Large payloads come a few at a time, since a claim locks all that it asks for.
    const fitting = Math.max(8, Math.floor((CLAIM_BYTES * leases.open) / leases.bytes) || BATCH);
    const total = Math.min(room, fitting, this.quota);
    const perQueue = Math.max(16, Math.ceil(total / this.#hungry.size));
    for (let queues = this.#hungry.size; queues > 0 && claim.count < total && stock.work < budget; queues--) {
      const { hungry } = this.#hungry.next()!;
      const end = Math.min(total, claim.count + perQueue);
      const perLane = Math.max(4, Math.ceil(perQueue / hungry.size));
      for (let lanes = hungry.size; lanes > 0 && claim.count < end && stock.work < budget; lanes--) {
        const lane = hungry.next()!;
        const appetite = Math.min(
          lane.allowance - lane.buffer.size - lane.asked,
          Math.ceil((budget - stock.work) / lane.pace),
        );
        if (appetite > 0) claim.add(lane, Math.min(perLane, appetite, end - claim.count));
        else this.review(lane);
      }
    }
    return claim;
  }

  #send(kind: Kind, claim: Claim): boolean {
    if (claim.count === 0) return false;
    this.#flying[kind]++;
    this.quota -= claim.count;
    void this.#await(claim).then((claimed) => {
      this.#flying[kind]--;
      this.quota += claim.count - claimed;
      this.claimed += claimed;
      if (claim === solitary?.claim && !claim.lease) solitary = undefined;
      this.#crew.stir();
    });
    return true;
  }

  async #await(claim: Claim): Promise<number> {
    try {
      const claimed = await claim.send(this.dueBy);
      this.#failures = 0;
      this.failingSince = undefined;
      return claimed;
    } catch (error) {
      this.failingSince ??= performance.now();
      this.#pause.set(Math.min(25 * 2 ** this.#failures++, 1000));
      if (!this.#crew.stopping) this.#crew.engine.events.trouble('Deliveries could not be claimed', error);
      return 0;
    }
  }
}
