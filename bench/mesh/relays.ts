import type { Figures } from '../src/cases/case.js';
import { now, payload, perSecond, QUEUE } from '../src/load.js';
import { delivered, loadBacklog, openOrders } from './backlog.js';
import type { Broker } from './brokers.js';

/** The bare client is rated at the best of these numbers of unconfirmed messages. */
const WINDOWS = [200, 1000, 5000];

/** Messages per second that `send` gets confirmed into an empty stream or queue. */
async function confirmedRate(broker: Broker, count: number, send: () => Promise<unknown>): Promise<number> {
  await broker.reset();
  const start = now();
  await send();
  const rate = perSecond(count, start);
  const stored = await broker.stored();
  if (stored !== count) throw new Error(`The broker holds ${stored} of ${count} messages`);
  return rate;
}

async function bareRate(broker: Broker, count: number): Promise<number> {
  const bodies = Array.from({ length: count }, (_, n) => Buffer.from(JSON.stringify(payload(n))));
  const rates = [];
  for (const length of WINDOWS) {
    let next = 0;
    const keepSending = async () => {
      for (let n = next++; n < count; n = next++) await broker.publish(`message-${n}`, bodies[n]!);
    };
    rates.push(await confirmedRate(broker, count, () => Promise.all(Array.from({ length }, keepSending))));
  }
  return Math.max(...rates);
}

/** From starting a worker until its last outcome is stored. */
async function relayRate(broker: Broker, count: number, database: string): Promise<number> {
  await loadBacklog(database, count);
  const post = await openOrders(database);
  return confirmedRate(broker, count, () => {
    post.work({ [QUEUE]: broker.relay() });
    return delivered(post, count);
  }).finally(() => post.close());
}

/** From starting a source until all that the broker holds has been stored and delivered. */
async function sourceRate(broker: Broker, count: number, database: string): Promise<number> {
  const post = await openOrders(database);
  const start = now();
  post.work({ [QUEUE]: () => {} });
  await Promise.all([delivered(post, count), broker.source(post)]);
  const rate = perSecond(count, start);
  await post.close();
  return rate;
}

/** Sends `count` messages with the bare client and through a relay, and takes the relay's back in through a source. */
export async function measureRelay(broker: Broker, count: number, database: () => Promise<string>): Promise<Figures> {
  const bare = await bareRate(broker, count);
  const relay = await relayRate(broker, count, await database());
  const source = await sourceRate(broker, count, await database());
  return {
    'relay / bare client': relay / bare,
    'bare client/s': bare,
    'relay/s': relay,
    'source and worker/s': source,
  };
}
