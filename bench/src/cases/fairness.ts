import { setTimeout as sleep } from 'node:timers/promises';
import { fill, latch, now, payload, percentile, QUEUE, queueNames, residentMegabytes } from '../load.js';
import type { Case, Cases } from './case.js';
import { drain } from './draining.js';

const PROBES = { count: 40, gap: 100 };

interface Noise {
  tenants: number;
  /** Messages for each tenant. */
  each: number;
  /** Default: the queue of the healthy tenant. */
  queues?: string[];
  /** Default: the handlers hang. */
  duration?: number;
  /** The healthy tenant has had quick attempts before the noise begins. */
  known?: boolean;
}

/** How long a healthy tenant's messages wait beside others. One that never starts counts with its wait so far. */
function beside(title: string, { tenants, each, queues = [], duration, known }: Noise): Case {
  return {
    title,
    rivals: ['pg-boss'],
    tuning: 'groups',
    setup: { queues: [QUEUE, ...queues] },
    targets: [{ level: 'must', atMost: 50 }],
    async measure(run) {
      const [client, end] = [await run.open(), latch()];
      const started = new Map<number, number>();
      const worker = await client.work(({ n, due }) => {
        if (due !== undefined) return void started.set(n, now());
        return duration ? Promise.race([sleep(duration), end.opened]) : end.opened;
      });
      async function probe(n: number) {
        const due = now();
        await client.publish(QUEUE, { data: { ...payload(n), due }, tenant: 'healthy' });
        await sleep(PROBES.gap);
        return due;
      }
      for (let n = 0; known && n < 5; n++) await probe(PROBES.count + n);
      for (const queue of queues.length > 0 ? queues : [QUEUE])
        await fill(client, tenants * each, (n) => ({ data: payload(n), tenant: `noisy-${n % tenants}` }), queue);
      await sleep(1000);
      const sent = [];
      for (let n = 0; n < PROBES.count; n++) sent.push(await probe(n));
      const waits = sent.map((due, n) => (started.get(n) ?? now()) - due);
      const served = sent.filter((_, n) => started.has(n)).length;
      end.open();
      await worker.stop();
      return { 'p99 ms': percentile(waits, 99), '% started': (100 * served) / PROBES.count };
    },
  };
}

/** How long until 1,000 good messages are through, behind 300 that take 500 ms and then either fail or succeed. */
function behindSlow(title: string, fails: boolean): Case {
  return {
    title,
    setup: { retryAfter: 3_600_000 },
    prepare: async (run) => fill(await run.open(), 1300),
    async measure(run) {
      const [client, end, start] = [await run.open(), latch(), now()];
      let good = 0;
      const worker = await client.work(async ({ n }) => {
        await sleep(n < 300 ? 500 : 50);
        if (n < 300 && fails) throw new Error('It fails slowly');
        if (n >= 300 && ++good === 1000) end.open();
      });
      await end.opened;
      const took = now() - start;
      await worker.stop();
      return { ms: took };
    },
  };
}

function tenantSettings(count: number): Case {
  return {
    title: `A worker's memory with 20 active tenants, while ${count.toLocaleString('en')} have settings of their own`,
    async prepare(run) {
      const post = await (await import('../contenders/postrider.js')).openPostrider(run.setup);
      for (let n = 0; n < count; n += 20)
        await Promise.all(Array.from({ length: 20 }, (_, k) => post.tenants.set(`t${n + k}`, { weight: 2 })));
      await post.close();
      await fill(await run.open(), 2000, (n) => ({ data: payload(n), tenant: `t${n % 20}` }));
    },
    async measure(run) {
      await drain(await run.open(), 2000);
      return { 'resident MB': residentMegabytes() };
    },
  };
}

export const fairnessCases: Cases = {
  'hung-40': beside('A new tenant beside 40 that hang', { tenants: 40, each: 13 }),
  'hung-300': beside('A tenant that has been quick, beside 300 that hang', { tenants: 300, each: 13, known: true }),
  'hung-queues': beside('Another queue beside 16 that hang', { tenants: 1, each: 100, queues: queueNames(16) }),
  'slow-100': beside('A new tenant beside 100 with 5 s handlers', { tenants: 100, each: 13, duration: 5000 }),
  'failing-300': {
    ...behindSlow('1,000 good messages behind 300 that fail after 500 ms', true),
    baseline: 'succeeding-300',
    targets: [{ level: 'must', atMost: 3, times: ['baseline'] }],
  },
  'succeeding-300': behindSlow('1,000 good messages behind 300 that succeed after 500 ms', false),
  'tenant-settings': { ...tenantSettings(100_000), baseline: 'few-settings' },
  'few-settings': tenantSettings(20),
};
