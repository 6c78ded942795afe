import { type Permit, permit } from '../delivering/gate.js';
import type { Ask, Claimed, Row } from '../store/records.js';
import { Block } from './block.js';
import type { Crew } from './crew.js';
import { type Lane, SLOW } from './lane.js';
import type { Lease } from './leases.js';

/** A sweep that is due sooner than this is made at once. */
const SOON = 100;
const LARGE = 500;

interface Part {
  lane: Lane;
  ask: Ask;
  wakes: number;
  work: number;
  rows: Row[];
}

/** One claim statement, from its asks to the lanes that its answer feeds. */
export class Claim {
  /** Deliveries asked for. */
  count = 0;
  lease: Lease | undefined;
  readonly suspects: boolean;
  readonly #crew: Crew;
  readonly #parts: Part[] = [];
  #permit: Permit | undefined;

  constructor(crew: Crew, suspects = false) {
    this.#crew = crew;
    this.suspects = suspects;
  }

  add(lane: Lane, count: number): void {
    const { id: queue, stored, rules } = lane.group.queue;
    const pastRank = lane.probing && !this.suspects ? lane.probedRank : null;
    const after = this.suspects || rules.limits || lane.probing ? null : lane.bookmark.resume(performance.now());
    const work = lane.pace > SLOW ? 0 : lane.pace;
    const ask = { queue, version: stored.version, tenant: lane.tenant, count, after, pastRank };
    this.#parts.push({ lane, ask, wakes: lane.wakes, work, rows: [] });
    this.count += count;
    lane.asked += count;
    this.#crew.stock.add(count, count * work);
    this.#crew.claimer.review(lane);
  }

  /** Gives the number of deliveries claimed. Whatever happens, the lanes are left free to ask again. */
  async send(dueBy: number | null): Promise<number> {
    const outlet = this.#parts[0]!.lane.group;
    const { settled } = outlet;
    const limited = outlet.queue.rules.limits !== undefined;
    if (limited) outlet.atGate = true;
    try {
      const askedAt = performance.now();
      const claimed = await this.#ask(dueBy);
      if (claimed?.result === 'refused') {
        await this.#crew.engine.catalog.refresh();
        return 0;
      }
      if (claimed) this.#stock(claimed, askedAt);
      if (this.#permit) this.#heedLimits(this.#permit, outlet.settled !== settled);
      if (!this.suspects) this.#learn(claimed?.result ?? 'whole', performance.now() - askedAt);
      return claimed?.rows.length ?? 0;
    } finally {
      if (limited) outlet.atGate = false;
      this.#finish();
    }
  }

  async #ask(dueBy: number | null): Promise<Claimed | undefined> {
    const { engine, leases } = this.#crew;
    const { work } = engine.store;
    const { limits } = this.#parts[0]!.lane.group.queue.rules;
    const wanted = this.#parts.map(({ ask }) => ask);
    if (limits) this.#permit = await permit({ work, clock: engine.clock }, limits, wanted, this.suspects);
    if (this.#permit?.pass === null) return undefined;
    const asks = this.#permit?.asks ?? wanted;
    const gate = this.#permit?.pass ?? null;
    return work.claim({ asks, lease: leases.length, suspects: this.suspects, dueBy, gate });
  }

  #stock({ now, token, rows }: Claimed, askedAt: number): void {
    if (rows.length === 0) return;
    this.#crew.setTime(now);
    const byLane = new Map(this.#parts.map((part) => [`${part.ask.queue} ${part.ask.tenant}`, part]));
    let part: Part | undefined;
    let bytes = 0;
    for (const row of rows) {
      if (part?.ask.queue !== row.queue || part.ask.tenant !== row.tenant)
        part = byLane.get(`${row.queue} ${row.tenant}`) ?? this.#parts[0]!;
      part.rows.push(row);
      bytes += row.json.length;
    }
    const lease = this.#crew.leases.add(token, askedAt, rows.length, bytes);
    this.lease = lease;
    this.#parts.forEach(({ lane, rows, work }, n) => {
      const starts = this.#permit?.lanes[n]?.starts;
      for (let at = 0; at < rows.length; at++) lane.stock({ row: rows[at]!, lease, startAt: starts?.[at] ?? 0, work });
    });
  }

  /** `relieved` means that something of ours ended after the gauge was read, so a cap that looked full is not. */
  #heedLimits({ retryIn, lanes }: Permit, relieved: boolean): void {
    const wait = (asked: number): number => (relieved && asked === Number.POSITIVE_INFINITY ? 0 : asked);
    this.#parts[0]!.lane.group.block.set(wait(retryIn));
    this.#parts.forEach(({ lane }, n) => {
      if (wait(lanes[n]!.retryIn) === 0) return;
      lane.block ??= new Block(this.#crew.engine.clock, () => lane.review());
      lane.block.set(lanes[n]!.retryIn);
    });
  }

  /** Updates what each lane believes the store holds. */
  #learn(result: Claimed['result'], took: number): void {
    const now = performance.now();
    this.#parts.forEach(({ lane, ask, wakes, rows }, n) => {
      const { bookmark } = lane;
      const last = rows.at(-1);
      if (!ask.after) bookmark.swept(this.#parts.length === 1 || rows.length > 100 ? took : 0, now);
      if (last) bookmark.advance(last);
      lane.dueSince = last?.due ?? lane.dueSince;
      const permitted = this.#permit?.lanes[n];
      const drained =
        result === 'whole' && (permitted?.drained || rows.length < (permitted?.starts.length ?? ask.count));
      lane.backlogged = !drained;
      lane.overlaps = !drained && (this.lease?.open ?? 0) >= LARGE && this.#crew.pools.size.burst > 0;
      if (ask.pastRank !== null && drained) lane.probedRank = null;
      if (ask.pastRank !== null) return;
      if (lane.wakes !== wakes || !(drained || (lane.group.crowded && last))) return;
      // What committed late lies before the bookmark, so only a sweep can show that the lane is empty.
      const untilSweep = drained && ask.after ? bookmark.untilSweep(now) : undefined;
      if (untilSweep === undefined) lane.ready = false;
      else if (untilSweep < SOON) bookmark.reset();
      else lane.sweepLater(untilSweep);
    });
  }

  #finish(): void {
    for (const { lane, ask, work, rows } of this.#parts) {
      lane.asked -= ask.count;
      this.#crew.stock.add(-ask.count, -ask.count * work);
      const { group, hold } = lane;
      const held = lane.probing && (lane.need < 0 || hold?.slots === 0 || group.outages.breaker?.slots === 0);
      if (!group.open || group.queue.stored.version !== ask.version || held) lane.giveBack();
      // A lane that a limit turned away keeps its turn.
      else lane.serve(this.#permit !== undefined && rows.length === 0);
      if (group.crowded) this.#crew.poller.turnPage(group);
    }
  }
}
