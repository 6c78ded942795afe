import { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { callbackify } from 'node:util';
import { Log, type Logger, stderrLogger } from '../log.js';
import { describe } from '../policy/text.js';
import { arrivalOf, type Incoming, isEcho, type Reading } from './arrival.js';
import type { Inbox } from './inbox.js';

/** The most messages that wait for one commit. */
export const COMMIT_SIZE = 500;

/** One connection's subscription. */
export interface Feed {
  /** Ends or throws when the connection is lost. */
  messages: AsyncIterable<Incoming>;
  /** Ends `messages`, and leaves the connection open for acknowledgements. */
  end(): void;
  /** Hangs up, after passing on the acknowledgements if it can. It never rejects. */
  close(): Promise<void>;
}

export interface Settings extends Reading {
  /** What the log calls it. */
  name: string;
  logger?: Logger | undefined;
}

/** Moves messages from one feed after another into the inbox. */
export class Intake {
  readonly #inbox: Inbox;
  readonly #settings: Settings;
  readonly #subscribe: () => Promise<Feed>;
  readonly #log: Log;
  readonly #stopping = new AbortController();
  #feed: Feed | undefined;
  #running: Promise<void> | undefined;

  constructor(inbox: Inbox, settings: Settings, subscribe: () => Promise<Feed>) {
    this.#inbox = inbox;
    this.#settings = settings;
    this.#subscribe = subscribe;
    this.#log = new Log(settings.logger ?? stderrLogger);
  }

  get connected(): boolean {
    return this.#feed !== undefined;
  }

  start(): Promise<void> {
    return new Promise((tried) => {
      this.#running = this.#run(tried);
    });
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#feed?.end();
    await this.#running;
    this.#log.flush();
  }

  async #run(tried: () => void): Promise<void> {
    for (let failures = 0; !this.#stopping.signal.aborted; failures++) {
      try {
        const feed = await this.#subscribe();
        if (failures > 0) this.#log.write('info', { source: this.#settings.name }, 'The source is subscribed again');
        failures = 0;
        tried();
        await this.#consume(feed);
        throw new Error('The connection was closed');
      } catch (error) {
        tried();
        await this.#backOff('The source is not subscribed, and will try again', error, failures);
      }
    }
  }

  async #consume(feed: Feed): Promise<void> {
    this.#feed = feed;
    if (this.#stopping.signal.aborted) feed.end();
    let committing: Promise<void> | undefined;
    // A stream gathers what arrives during one commit for the next, and holds the feed back when that is enough.
    const writev = callbackify((gathered: { chunk: Incoming }[]) => {
      committing = this.#commit(gathered.map(({ chunk }) => chunk));
      return committing;
    });
    try {
      await pipeline(feed.messages, new Writable({ objectMode: true, highWaterMark: COMMIT_SIZE, writev }));
    } finally {
      this.#feed = undefined;
      await Promise.allSettled([committing]);
      await feed.close();
    }
  }

  /** While the store is away the messages are held, since giving them back would reorder them and count against them. */
  async #commit(messages: Incoming[]): Promise<void> {
    const fresh = messages.filter((message) => !isEcho(message, this.#settings.service));
    const arrivals = fresh.map((message) => arrivalOf(message, this.#settings));
    for (let failures = 0; ; failures++) {
      try {
        await this.#inbox.store(arrivals);
        break;
      } catch (error) {
        await this.#backOff('The source cannot store its messages, and will try again', error, failures);
        this.#stopping.signal.throwIfAborted();
      }
    }
    for (const message of messages) message.acknowledge();
  }

  async #backOff(message: string, error: unknown, failures: number): Promise<void> {
    const { signal } = this.#stopping;
    if (signal.aborted) return;
    this.#log.write('warn', { source: this.#settings.name, error: describe(error) }, message);
    await sleep(Math.min(200 * 2 ** failures, 5000) * (1 + Math.random() / 4), undefined, { signal }).catch(() => {});
  }
}
