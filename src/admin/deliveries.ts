import { z } from 'zod';
import { check, duration, options, wait } from '../api/check.js';
import type { InTransaction, Transaction } from '../api/transaction.js';
import type { Engine } from '../engine.js';
import { PostriderError, show } from '../errors.js';
import { andThen, type Eventually } from '../eventually.js';
import { parseDeliveryId } from '../ids.js';
import type { Duration } from '../policy/duration.js';
import type { Instant } from '../policy/time.js';
import type { Cancelled, Filter, Skipped, State } from '../store/reports.js';
import type { Writes } from '../store/store.js';
import { POLL_NOW } from '../store/wakes.js';
import { checkTx, within, writesOf } from '../transactions.js';
import {
  checkFilter,
  checkTimes,
  type DeliveryFilter,
  filterFields,
  instant,
  refuseUndefined,
  resolve,
} from './filter.js';
import { type DeliveryItem, toItem } from './items.js';
import { DeliveryWaiters } from './waiting.js';

/** A filter, and which page of its deliveries to give. */
export interface ListOptions extends DeliveryFilter {
  /** Default 100, and at most 10,000. A page of large messages is shorter, since it stops at 8 MB. */
  limit?: number;
  /** The `next` of the page before. */
  after?: string | undefined;
  /** By message id. Default `'oldest'` first. */
  order?: 'oldest' | 'newest';
}

/** One page of deliveries. */
export interface DeliveryPage {
  items: DeliveryItem[];
  /** Pass it as `after` for the next page. Undefined on the last. */
  next: string | undefined;
}

/** What `deliveries.redrive` gives. */
export interface Redriven {
  count: number;
  skipped: Skipped;
}

/** The options of `deliveries.wait`. */
export interface WaitOptions {
  /** After this long, the call rejects with the code `TIMEOUT`. By default it waits until the delivery ends. */
  timeout?: Duration;
  signal?: AbortSignal;
}

const waitOptions = options({ timeout: wait.optional(), signal: z.instanceof(AbortSignal).optional() });
const listOptions = options({
  ...filterFields,
  limit: z.int().min(1).max(10_000).default(100),
  after: z.string().nullish(),
  order: z.enum(['oldest', 'newest']).default('oldest'),
});
const rescheduleOptions = options({ delay: duration.optional(), at: instant.optional() }).refine(
  ({ delay, at }) => (delay === undefined) !== (at === undefined),
  'Give either delay or at.',
);

/** Counting stops here, so that it stays quick on any store. */
const MOST_COUNTED = 100_000;

/** Looks at deliveries and mends them. */
export class Deliveries {
  readonly #engine: Engine;
  readonly #waiters: DeliveryWaiters;

  /** @internal */
  constructor(engine: Engine) {
    this.#engine = engine;
    this.#waiters = new DeliveryWaiters(engine);
  }

  /** Gives a page of matching deliveries, each with its history. */
  async list(options: ListOptions = {}): Promise<DeliveryPage> {
    const { catalog, store } = this.#engine;
    this.#engine.assertOpen();
    refuseUndefined(options);
    const { limit, after, order, ...filter } = check(listOptions, options, 'deliveries.list');
    checkTimes(options, this.#engine.clock);
    const cursor = after == null ? null : parseDeliveryId(after);
    if (cursor === undefined)
      throw new PostriderError('INVALID_OPTION', `after must be a page's next; got ${show(after)}.`);
    const page = { limit, after: cursor, newestFirst: order === 'newest' };
    const { rows, more } = await store.admin.list(await resolve(catalog, store, filter), page);
    await catalog.learnQueuesOf(rows);
    const items = rows.map((row) => toItem(row, catalog.byId(row.queue)?.name ?? `#${row.queue}`));
    return { items, next: more ? items.at(-1)!.id : undefined };
  }

  /** Counts matching deliveries, up to 100,000. `capped` means that there are more. */
  async count(filter: DeliveryFilter = {}): Promise<{ count: number; capped: boolean }> {
    const count = await this.#engine.store.admin.count(await this.#resolve(filter), MOST_COUNTED + 1);
    return { count: Math.min(count, MOST_COUNTED), capped: count > MOST_COUNTED };
  }

  /** Gives a delivery once it has ended, in whatever state and in whichever process, with its `result`. */
  async wait(id: string, options: WaitOptions = {}): Promise<DeliveryItem> {
    const { timeout, signal } = check(waitOptions, options, 'deliveries.wait');
    this.#engine.assertOpen();
    return this.#waiters.wait(check(z.string(), id, "A delivery's id"), timeout, signal);
  }

  /** Ends waiting deliveries. A running one has its signal aborted and is never retried. */
  cancel<Tx extends Transaction | undefined = undefined>(
    filter: DeliveryFilter,
    options?: { tx?: Tx },
  ): InTransaction<Tx, Cancelled>;
  cancel(filter: DeliveryFilter, options: { tx?: Transaction } = {}): Eventually<Cancelled> {
    const { store } = this.#engine;
    return within(options?.tx, () => {
      return andThen(writesOf(store, checkTx(options, 'deliveries.cancel')), (target) =>
        andThen(this.#resolve(filter, 'cancel', ['waiting', 'running'], target), (resolved) =>
          target.cancel(resolved, { by: this.#engine.audit.actor }),
        ),
      );
    });
  }

  /** Gives waiting deliveries a new due time. Their deadlines stay as they are. */
  async reschedule(filter: DeliveryFilter, when: { delay: Duration } | { at: Instant }): Promise<{ count: number }> {
    const { at = null, delay = 0 } = check(rescheduleOptions, when, 'deliveries.reschedule');
    checkTimes(when, this.#engine.clock);
    return this.#changed(
      await this.#engine.store.admin.reschedule(await this.#resolve(filter, 'reschedule', ['waiting']), at, delay),
    );
  }

  /** Makes dead deliveries due now, with a full set of attempts. Those that must not be sent any more stay dead. */
  async redrive(filter: DeliveryFilter): Promise<Redriven> {
    const { redriven = 0, ...skipped } = await this.#engine.store.admin.redrive(
      await this.#resolve(filter, 'redrive', ['dead']),
    );
    return {
      ...this.#changed(redriven),
      skipped: { expired: 0, superseded: 0, secretErased: 0, queueRemoved: 0, ...skipped },
    };
  }

  /** Deletes dead deliveries. */
  async discard(filter: DeliveryFilter): Promise<{ count: number }> {
    return { count: await this.#engine.store.admin.discard(await this.#resolve(filter, 'discard', ['dead'])) };
  }

  #resolve(
    filter: DeliveryFilter,
    change?: string,
    among?: State[],
    from: Writes = this.#engine.store,
  ): Eventually<Filter> {
    this.#engine.assertOpen();
    checkTimes(filter, this.#engine.clock);
    return resolve(this.#engine.catalog, from, checkFilter(filter, change), among);
  }

  #changed(count: number): { count: number } {
    if (count > 0) this.#engine.store.announce(POLL_NOW);
    return { count };
  }
}
