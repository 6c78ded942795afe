import { permit } from '../delivering/gate.js';
import { recover } from '../delivering/recovery.js';
import type { Engine } from '../engine.js';
import type { Queue } from '../queues/queue.js';
import type { Ask, Row } from '../store/records.js';
import { WakeList } from '../store/wakes.js';

export interface Round {
  now: number;
  rows: Row[];
  /** With no rows: when another round could find some. */
  retryIn: number;
}

/** A round gives up after this many pages of tenants that are all at their limits. The next goes on from there. */
const MOST_PAGES = 20;

/** Claims for consumers that keep no state. Tenants take turns from a cursor that this instance keeps for each queue. */
export class Rounds {
  readonly #engine: Engine;
  readonly #cursors = new Map<number, string>();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  async next(name: string, limit: number, lease: number): Promise<Round> {
    const { catalog, store } = this.#engine;
    const { id } = catalog.require(name);
    let round: Round = { now: 0, rows: [], retryIn: Number.POSITIVE_INFINITY };
    for (let pages = 0, wrapped = !this.#cursors.has(id); pages < MOST_PAGES; pages++) {
      const cursor = this.#cursors.get(id);
      const polled = await store.work.poll({
        queues: [id],
        cursors: cursor === undefined ? {} : { [id]: cursor },
        page: limit,
      });
      if (polled.version > catalog.version) await catalog.refresh();
      if (polled.promoted.length > 0) store.announce(new WakeList().add({ lanes: polled.promoted }));
      const recovered = polled.overdue ? await recover(this.#engine, polled.now) : 0;
      const soonest = Math.min(round.retryIn, recovered > 0 ? 0 : (polled.nextIn ?? round.retryIn));
      const queue = catalog.require(name);
      if (queue.stored.paused) break;

      const tenants = polled.surveyed.map(([, tenant]) => tenant);
      if (tenants.length === limit) this.#cursors.set(id, tenants.at(-1)!);
      else this.#cursors.delete(id);
      const suspect = polled.suspects.find(([owner]) => owner === id);
      if (suspect) round = await this.#claim(queue, [suspect[1]], 1, lease, true);
      if (round.rows.length === 0 && tenants.length > 0) round = await this.#claim(queue, tenants, limit, lease, false);
      round.retryIn = Math.min(round.retryIn, soonest);
      if (round.rows.length > 0 || (wrapped && tenants.length < limit)) break;
      wrapped ||= tenants.length < limit;
    }
    return round;
  }

  async #claim(queue: Queue, tenants: string[], limit: number, lease: number, suspects: boolean): Promise<Round> {
    const { store, clock } = this.#engine;
    const lane = { queue: queue.id, version: queue.stored.version, after: null, pastRank: null };
    const asks = tenants.map((tenant, n): Ask => ({ ...lane, tenant, count: Math.ceil((limit - n) / tenants.length) }));
    const { limits } = queue.rules;
    const permitted = limits && (await permit({ work: store.work, clock }, limits, asks, suspects));
    if (permitted && !permitted.pass) {
      const waits = [permitted, ...permitted.lanes].map(({ retryIn }) => retryIn).filter((wait) => wait > 0);
      return { now: 0, rows: [], retryIn: Math.min(...waits) };
    }
    const request = { asks: permitted?.asks ?? asks, gate: permitted?.pass ?? null, dueBy: null };
    const { now, rows, result } = await store.work.claim({ ...request, lease, suspects });
    // What one tenant left of its share goes to those that used theirs up.
    const hungry = asks.filter((ask) => rows.filter(({ tenant }) => tenant === ask.tenant).length === ask.count);
    if (result === 'whole' && !limits && rows.length < limit && hungry.length > 0) {
      const sharers = hungry.slice(0, limit - rows.length).map(({ tenant }) => tenant);
      rows.push(...(await this.#claim(queue, sharers, limit - rows.length, lease, false)).rows);
    }
    return { now, rows, retryIn: result === 'refused' ? 0 : Number.POSITIVE_INFINITY };
  }
}
