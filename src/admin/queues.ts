import { z } from 'zod';
import { check, options } from '../api/check.js';
import type { Engine } from '../engine.js';
import { checkName, checkTopic, type Identifier } from '../policy/names.js';
import type { Instant } from '../policy/time.js';
import type { QueueOptions, StoredOptions } from '../queues/options.js';
import type { Queue } from '../queues/queue.js';
import { readOptions, withUnknown } from '../queues/stored-options.js';
import type { State } from '../store/reports.js';
import { countDeliveries } from './counts.js';
import { checkQueue, define, definitionOf, type QueueDefinition, remove } from './definitions.js';
import { checkTimes, instant } from './filter.js';
import { replay } from './replay.js';

/** A queue and how it stands. */
export interface QueueStatus {
  name: string;
  /** As they were given, less `settings`. */
  options: StoredOptions;
  /** Deliveries by state. Ended ones count for as long as they are kept. */
  counts: Record<State, number>;
  /** Counting stopped early, so the counts and the age are lower bounds. */
  capped: boolean;
  /** A count that has reached this may be higher. */
  cap: number;
  /** For how many milliseconds the oldest waiting delivery has been due; null if none is. */
  oldestDueAge: number | null;
  paused: boolean;
  /** Open while some live worker holds the whole queue for an outage. */
  breaker: 'open' | 'closed';
}

/** Where a message would go. */
export interface Routing {
  /** `delay` is in milliseconds. */
  queues: { name: string; delay: number }[];
  /** Queues in which it would cancel earlier deliveries with its tenant and key. */
  cancels: string[];
}

const removeOptions = options({ force: z.boolean().default(false) });
const replayOptions = options({ since: instant.optional() });

/** Defines queues at run time and steers them. Every process sees a change without a restart. */
export class Queues {
  readonly #engine: Engine;

  /** @internal */
  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** Creates a queue or replaces its options. A publish that starts after this returns reaches it. */
  async define(name: string, options: QueueOptions): Promise<void> {
    this.#engine.assertOpen();
    checkQueue(name, options);
    await define(this.#engine, () => [{ name, options }]);
  }

  /** Replaces a queue's options with what `change` makes of them. If another process interferes, it is called again. */
  async update(name: string, change: (current: QueueOptions) => QueueOptions): Promise<void> {
    this.#engine.assertOpen();
    await define(this.#engine, () => {
      const queue = this.#engine.catalog.require(name);
      const { settings } = definitionOf(this.#engine, queue);
      const { known, unknown } = readOptions(name, queue.stored.options);
      const changed = change({ ...structuredClone(known), ...(settings && { settings }) });
      checkQueue(name, changed, known);
      return [{ name, options: withUnknown(changed, unknown), isUpdate: true }];
    });
  }

  /** A queue's definition, with its settings. */
  async get(name: string): Promise<QueueDefinition | undefined> {
    await this.#refresh();
    const queue = this.#engine.catalog.live(name);
    return queue && definitionOf(this.#engine, queue);
  }

  /** The definitions of the queues whose names start with `prefix`, with their settings. */
  async definitions(prefix = ''): Promise<QueueDefinition[]> {
    const queues = (await this.#refresh()).filter(({ name }) => name.startsWith(prefix));
    return queues.map((queue) => definitionOf(this.#engine, queue));
  }

  /** Every queue with its counts, by name. */
  async list(): Promise<QueueStatus[]> {
    const queues = await this.#refresh();
    const counted = await countDeliveries(
      this.#engine.store.admin,
      queues.map(({ id }) => id),
    );
    return queues.map(({ id, name, options, stored: { paused } }) => {
      const { queue: _, oldestDueAge, breakerOpen, cap, ...counts } = counted.get(id)!;
      const capped = Object.values(counts).some((count) => count >= cap);
      const age = oldestDueAge === null ? null : Math.max(0, oldestDueAge);
      return {
        name,
        options,
        counts,
        capped,
        cap,
        oldestDueAge: age,
        paused,
        breaker: breakerOpen ? 'open' : 'closed',
      };
    });
  }

  /** Says where a message would go, and publishes nothing. */
  async route(topic: string, tenant: Identifier = ''): Promise<Routing> {
    const { catalog } = this.#engine;
    await this.#refresh();
    const { subscribers, cancels } = catalog.router.route(
      checkTopic(topic),
      tenant === '' ? '' : checkName(tenant, 'tenant'),
    );
    return {
      queues: subscribers.map(({ name, rules }) => ({ name, delay: rules.delay })),
      cancels: cancels.map((id) => catalog.byId(id)!.name),
    };
  }

  /** No more deliveries are claimed from the queue. It goes on receiving them, and they go on expiring. */
  pause(name: string): Promise<void> {
    return this.#setPaused(name, true);
  }

  /** Lifts a pause. */
  resume(name: string): Promise<void> {
    return this.#setPaused(name, false);
  }

  /** Gives the queue the kept messages, published at `since` or later, that it subscribes to and never got. */
  async replay(name: string, options: { since?: Instant } = {}): Promise<{ count: number }> {
    const { since = 0 } = check(replayOptions, options, 'queues.replay');
    checkTimes(options, this.#engine.clock);
    await this.#refresh();
    return { count: await replay(this.#engine, this.#engine.catalog.require(name), since) };
  }

  /** Removes a queue, whose history stays listed. It refuses while deliveries are unfinished, which `force` cancels. */
  async remove(name: string, options: { force?: boolean } = {}): Promise<void> {
    const { force } = check(removeOptions, options, 'queues.remove');
    await remove(this.#engine, name, { force, byEndpoints: false });
  }

  async #setPaused(name: string, paused: boolean): Promise<void> {
    const { catalog } = this.#engine;
    this.#engine.assertOpen();
    await catalog.change(() => {
      const { stored } = catalog.require(name);
      return stored.paused === paused ? [] : [{ ...stored, paused }];
    });
  }

  async #refresh(): Promise<Queue[]> {
    this.#engine.assertOpen();
    await this.#engine.catalog.refresh();
    return this.#engine.catalog.all().sort((a, b) => (a.name < b.name ? -1 : 1));
  }
}
