import { setTimeout as sleep } from 'node:timers/promises';
import type { Message, Setup } from '../contenders/contender.js';
import { fill, now, payload, plainMessage, QUEUE, queueNames } from '../load.js';
import type { Case, Cases, Run } from './case.js';
import { BACKLOG, drain, draining } from './draining.js';
import { latency, latencyInOneProcess, quietTenant } from './latency.js';
import { publishing, transactions } from './publishing.js';

const keyed = (keys: number) => (n: number) => ({ data: payload(n), key: `order-${n % keys}` });
const sized = (bytes: number) => (n: number) => ({ data: payload(n, bytes) });
const secretive = (n: number) => ({ data: payload(n), secret: { link: `https://example.com/reset/${n}` } });

/** A drain with a feature in use, beside the plain one. */
function drainWith(title: string, make: (n: number) => Message, features?: Setup['features']): Case {
  return { title: `Drain 200,000 ${title}`, baseline: 'drain', setup: { features }, ...draining(BACKLOG, make) };
}

/** Zod loads only in this case's own processes. */
async function withSchema(run: Run): Promise<Run> {
  const { z } = await import('zod');
  run.setup.features = { open: { topics: { [QUEUE]: z.object({ n: z.number(), text: z.string() }) } } };
  return run;
}

const distant = { postgres: { roundTripMs: 5 }, rivals: ['graphile-worker', 'pg-boss'] } satisfies Partial<Case>;

export const widthCases: Cases = {
  'many-tenants': drainWith('for 100,000 tenants', (n) => ({ data: payload(n), tenant: `shop-${n >> 1}` })),

  'many-queues': {
    title: 'Drain 200 from each of 1,000 queues',
    baseline: 'drain',
    setup: { queues: queueNames(1000) },
    async prepare(run) {
      const client = await run.open();
      for (const queue of run.setup.queues) await fill(client, run.scaled(200), plainMessage, queue);
    },
    measure: async (run) => ({ 'messages/s': await drain(await run.open(), 1000 * run.scaled(200)) }),
  },

  'timer-burst': {
    title: 'Drain 100,000 timers that fall due at one instant',
    baseline: 'drain',
    async measure(run) {
      const [client, count] = [await run.open(), run.scaled(100_000)];
      const at = new Date(Date.now() + 1000 + run.scaled(5000));
      await fill(client, count, (n) => ({ data: payload(n), at }));
      if (now() > at.getTime()) throw new Error('The timers fell due before all were published');
      return { 'messages/s': await drain(client, count, { from: at.getTime() }) };
    },
  },

  keys: drainWith('with a key each', keyed(BACKLOG)),
  secrets: drainWith('with an encrypted secret each', secretive, {
    open: { secretKeys: [Buffer.alloc(32, 'benchmark').toString('base64')] },
    queue: { secrets: true },
  }),
  schemas: {
    ...drainWith('checked by a Zod schema', plainMessage),
    measure: async (run) => draining(BACKLOG).measure(await withSchema(run)),
  },
  ordered: drainWith('in order, on 10,000 keys', keyed(10_000), { queue: { ordered: true } }),
  'rate-limited': {
    title: 'Drain 25,000 at a rate of 5,000/s',
    setup: { features: { queue: { rate: '5000/s' } } },
    ...draining(25_000),
  },
  'publish-keys': { title: 'Publish with keys from 32 callers', baseline: 'publish', measure: publishing(keyed(1e9)) },
  'sql-transactions': {
    title: 'Transactions that insert an order and publish from SQL, on 16 connections',
    rivals: ['graphile-worker'],
    postgres: {},
    tuning: 'publishing',
    measure: transactions(true),
  },

  '10kB': { title: 'Drain 20,000 messages of 10 kB', ...draining(20_000, sized(10_000)) },
  '500kB': { title: 'Drain 1,000 messages of 500 kB', ...draining(1000, sized(500_000)) },

  'slow-handlers': {
    title: 'Drain 12,000 from one queue with 20 ms handlers',
    // 90% of what the 48 burst slots can do.
    targets: [{ level: 'must', atLeast: 0.9 * 48 * (1000 / 20) }],
    ...draining(12_000, plainMessage, { handler: () => sleep(20) }),
  },

  'quiet-tenant-fast': {
    ...quietTenant(() => {}),
    title: 'A quiet tenant behind 1,000,000 jobs that take no time',
    rivals: [],
  },
  'latency-one-process': latencyInOneProcess,

  'distant-drain': { title: 'Drain 200,000 from a database 5 ms away', ...distant, ...draining(BACKLOG) },
  'distant-publish': {
    title: 'Publish from 32 callers to a database 5 ms away',
    ...distant,
    tuning: 'publishing',
    measure: publishing(),
  },
  'distant-latency': { ...latency, ...distant, title: `${latency.title}, with a database 5 ms away`, targets: [] },
};
