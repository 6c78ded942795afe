import Database from 'better-sqlite3';
import type { BatchHandler } from 'postrider';
import { expect, onTestFinished, vi } from 'vitest';
import { items, memoryLogger, open } from '../support/post.js';

/** A broker as the shared tests see it. */
export interface Broker {
  kind: 'nats' | 'amqp';
  relay(options: object): BatchHandler;
  source(post: unknown, options: object): Promise<{ connected: boolean; stop(): Promise<void> }>;
  /** Makes a stream or an exchange of one test's own. */
  channel(): Promise<Channel>;
}

export interface Channel {
  url: string;
  /** What a relay and a source need, beside `url` and `service`. */
  relay: object;
  source(service: string): object;
  /** Publishes as another system would. */
  send(address: string, body: string | Buffer, options?: { id?: string; headers?: object }): Promise<unknown>;
  /** Everything that has been published, as another system would read it. */
  traffic(): Promise<{ address: string; body: string; headers: Record<string, string> }[]>;
  /** How many messages a stopped service has not acknowledged. */
  owed(service: string): Promise<number>;
}

export const eventually = <T>(check: () => T | Promise<T>, timeout = 40_000) =>
  vi.waitFor(check, { timeout, interval: 25 });

/** Waits until exactly `count` deliveries match, and gives them in the order of publishing. */
export async function settled(post, filter: object, count: number) {
  return eventually(async () => {
    const found = await items(post, filter);
    expect(found).toHaveLength(count);
    return found.sort((a, b) => Number(a.messageId) - Number(b.messageId));
  });
}

/** Opens a service whose queue `out` takes every message to the broker. */
export async function sender(store, broker: Broker, channel: Channel, service: string, { relay = {}, out = {} } = {}) {
  const opened = await open(store, { queues: { out: { subscribe: '>', ...out }, in: { subscribe: '>' } } });
  opened.post.work({ out: broker.relay({ url: channel.url, service, ...channel.relay, ...relay }) });
  return opened;
}

/** Feeds a service from the broker. */
export async function listen(post, broker: Broker, channel: Channel, service: string, options = {}) {
  const logger = memoryLogger();
  const source = await broker.source(post, {
    url: channel.url,
    service,
    logger,
    ...channel.source(service),
    ...options,
  });
  onTestFinished(() => source.stop());
  return { source, warnings: logger.lines };
}

/** Opens a service whose queue `in` gets every message from the broker. */
export async function receiver(
  store,
  broker: Broker,
  channel: Channel,
  service: string,
  { source = {}, ...options } = {},
) {
  const opened = await open(store, { queues: { in: { subscribe: '>' } }, ...options });
  return { ...opened, ...(await listen(opened.post, broker, channel, service, source)) };
}

/** Makes an SQLite store refuse every new message. Gives a function that mends it. */
export function refuseWrites(database: string) {
  const db = new Database(database);
  onTestFinished(() => void db.close());
  db.exec(`create trigger refuse before insert on postrider_messages begin select raise(abort, 'disk is full'); end`);
  return () => db.exec('drop trigger refuse');
}

/** Waits for the error of the first try to relay a sender's only message. */
export const firstError = (post) => eventually(async () => (await items(post, { queue: 'out' }))[0].history[0].error);
