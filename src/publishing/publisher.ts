import type { Transaction } from '../api/transaction.js';
import type { Engine } from '../engine.js';
import { PostriderError } from '../errors.js';
import { andThen, type Eventually } from '../eventually.js';
import { nextTurn } from '../timers.js';
import { isSynchronous, join, within } from '../transactions.js';
import { Batch, type Message } from './batch.js';
import { checkOptionNames, type Draft, draft, type MessageOptions, PUBLISH_OPTIONS } from './draft.js';
import { Merger } from './merger.js';
import { validate } from './schemas.js';
import { type Published, write } from './write.js';

type Options = MessageOptions & { tx?: Transaction };

const TX_ONLY: ReadonlySet<string> = new Set(['tx']);

/** Checks messages, and then writes them in the caller's transaction or in one of its own. */
export class Publisher {
  readonly #engine: Engine;
  readonly #merger: Merger;
  /** Checks by asynchronous schemas, whose messages have yet to reach the merger. */
  readonly #checking = new Set<Promise<unknown>>();

  constructor(engine: Engine) {
    this.#engine = engine;
    this.#merger = new Merger(engine);
  }

  publish(topic: unknown, data: unknown, options: Options = {}): Eventually<Published> {
    return within(options?.tx, () => {
      this.#engine.assertOpen();
      checkOptionNames(options, PUBLISH_OPTIONS);
      const checked = this.#check(draft(this.#engine, topic, data, options), options.tx);
      return andThen(
        andThen(checked, (one) => this.store([one], options.tx)),
        (published) => published[0]!,
      );
    });
  }

  publishMany(messages: readonly Message[], options: Options = {}): Eventually<Published[]> {
    return within(options?.tx, () => {
      this.#engine.assertOpen();
      checkOptionNames(options, TX_ONLY);
      const { tx } = options;
      const batch = new Batch(
        messages,
        (message) => draft(this.#engine, message.topic, message.data, message),
        (drafted) => this.#check(drafted, tx),
      );
      // A span would have to go into every message's headers first.
      const leading = tx === undefined && !this.#engine.telemetry.tracing() ? this.#merger.lead(batch) : undefined;
      return leading ?? andThen(batch.all(), (drafts) => this.store(drafts, tx));
    });
  }

  store(drafts: Draft[], tx?: Transaction): Eventually<Published[]> {
    return this.#engine.telemetry.send(drafts, (traced) => this.#write(traced, tx));
  }

  async drain(): Promise<void> {
    await Promise.allSettled(this.#checking);
    await nextTurn();
    await this.#merger.drain();
  }

  #write(drafts: Draft[], tx: Transaction | undefined): Eventually<Published[]> {
    if (tx === undefined) return drafts.length === 0 ? [] : this.#merger.add(drafts);
    return andThen(join(this.#engine.store, tx), (joined) =>
      drafts.length === 0 ? [] : write(this.#engine.catalog, joined, drafts),
    );
  }

  /** Validates the JSON form, which is what the handler will get. */
  #check(drafted: Draft, tx: Transaction | undefined): Eventually<Draft> {
    const { topic, json, queue } = drafted;
    const schema = queue === null ? this.#engine.schemas.require(topic) : this.#engine.schemas.find(topic);
    if (!schema) return drafted;
    const result = validate(schema, topic, JSON.parse(json));
    if (result instanceof Promise && isSynchronous(tx)) {
      result.catch(() => {});
      throw new PostriderError(
        'INVALID_TRANSACTION',
        `The schema of "${topic}" is asynchronous, and a better-sqlite3 transaction cannot wait for it. Make the schema synchronous.`,
      );
    }
    if (!(result instanceof Promise)) return drafted;
    this.#checking.add(result);
    return result.then(() => drafted).finally(() => this.#checking.delete(result));
  }
}
