import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, Message } from '../contenders/contender.js';
import { type ContenderName, POSTGRES_RIVALS, SERVER_RIVALS } from '../contenders/index.js';
import { fill, latch, now, payload, percentile, QUEUE } from '../load.js';
import { connect, inTransaction } from '../postgres.js';
import type { Case, Cases, Figures, Run, Target } from './case.js';

/** Probes sent first and not counted, while connections open and code warms up. */
const WARM_UP = 10;

/** Sends probes, each stamped with the moment just before its publish. */
async function sendProbes(count: number, gapMs: number, send: (message: Message) => Promise<unknown>) {
  for (let n = -WARM_UP; n < count; n++) {
    // Uneven gaps keep the probes from falling into step with a poll.
    await sleep(gapMs * (0.8 + 0.4 * Math.random()));
    await send({ data: { ...payload(Math.abs(n)), n, due: now() } });
  }
  return undefined;
}

/** How long after its stamp each probe reached the handler. Other messages go to `other`. */
async function awaitProbes(client: Client, count: number, send: () => Promise<unknown>, other = () => {}) {
  const waits: number[] = [];
  const all = latch();
  const worker = await client.work(({ n, due }) => {
    if (due === undefined) return other();
    if (n >= 0 && waits.push(now() - due) === count) all.open();
  });
  await Promise.all([send(), all.opened]);
  await worker.stop();
  return { p50: percentile(waits, 50), p99: percentile(waits, 99), least: Math.min(...waits) };
}

const medianFirst = ({ p50, p99 }: Figures) => ({ 'p50 ms': p50!, 'p99 ms': p99! });
const tailFirst = ({ p50, p99 }: Figures) => ({ 'p99 ms': p99!, 'p50 ms': p50! });

const levelWith = (times: ContenderName[]): Target[] => [
  { level: 'must', atMost: 1.25, times },
  { level: 'aim', atMost: 1, times },
];

const sendSpaced = (run: Run, client: Client) =>
  sendProbes(run.scaled(100), 100, (probe) => client.publish(QUEUE, probe));

export const latency: Case = {
  title: 'From publish to a handler in another process, 100 ms apart',
  rivals: SERVER_RIVALS,
  tuning: 'latency',
  targets: levelWith(POSTGRES_RIVALS),
  measure: async (run) => medianFirst(await awaitProbes(await run.open(), run.scaled(100), run.beside)),
  beside: async (run) => sendSpaced(run, await run.open()),
};

export const latencyInOneProcess: Case = {
  ...latency,
  title: 'From publish to a handler in the same process, 100 ms apart',
  async measure(run) {
    const client = await run.open();
    return medianFirst(await awaitProbes(client, run.scaled(100), () => sendSpaced(run, client)));
  },
};

/** One tenant's probes, sent while a worker is busy with another tenant's backlog. */
export function quietTenant(handle: () => unknown): Case {
  // A rival that serves in order of arrival would take minutes over a million.
  const backlog = (run: Run) => run.scaled(run.contender.startsWith('postrider') ? 1_000_000 : 20_000);
  return {
    title: 'A quiet tenant behind a backlog of 20 ms jobs: 1,000,000 for Postrider, 20,000 for the rivals',
    rivals: SERVER_RIVALS,
    tuning: 'slowHandlers',
    targets: [
      { level: 'must', atMost: 50 },
      { level: 'aim', atMost: 15 },
    ],
    prepare: async (run) => fill(await run.open(), backlog(run), (n) => ({ data: payload(n), tenant: 'busy' })),
    async measure(run) {
      let left = backlog(run);
      const waits = await awaitProbes(await run.open(), run.scaled(200), run.beside, () => {
        left--;
        return handle();
      });
      return { ...tailFirst(waits), 'backlog left': left };
    },
    async beside(run) {
      const client = await run.open();
      return sendProbes(run.scaled(200), 15, (probe) => client.publish(QUEUE, { ...probe, tenant: 'quiet' }));
    },
  };
}

export const latencyCases: Cases = {
  latency,

  'latency-tx': {
    ...latency,
    title: "From BEGIN of a caller's transaction that publishes to a handler in another process, 100 ms apart",
    rivals: ['graphile-worker', 'pg-boss'],
    postgres: {},
    targets: levelWith(['graphile-worker', 'pg-boss']),
    async beside(run) {
      const [client, tx] = [await run.open(), await connect(run.setup.database)];
      await sendProbes(run.scaled(100), 100, (probe) => inTransaction(tx, () => client.publishIn!(tx, QUEUE, probe)));
      await tx.end();
    },
  },

  timers: {
    title: 'Lateness of 300 timers, 23 ms apart, set a second ahead by another process',
    rivals: SERVER_RIVALS,
    tuning: 'timers',
    targets: [
      { level: 'must', atMost: 1.5, times: ['bullmq-postgres'] },
      { level: 'aim', atMost: 0.5, times: ['bullmq-postgres'] },
    ],
    async measure(run) {
      const waits = await awaitProbes(await run.open(), run.scaled(300), run.beside);
      return { ...tailFirst(waits), 'earliest ms': waits.least };
    },
    async beside(run) {
      const client = await run.open();
      return sendProbes(run.scaled(300), 23, ({ data }) => {
        const due = Date.now() + 1000;
        return client.publish(QUEUE, { data: { ...data, due }, at: new Date(due) });
      });
    },
  },

  'quiet-tenant': quietTenant(() => sleep(20)),
};
