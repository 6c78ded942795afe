import { fill, payload, queueNames } from '../load.js';
import type { Cases, Target } from './case.js';
import { BACKLOG, draining, makeHistory } from './draining.js';
import { publishing } from './publishing.js';

const smallWorker: Target = { level: 'must', figure: 'peak MB', atMost: 200 };
const keepsPace = {
  baseline: 'drain',
  targets: [{ level: 'must', atLeast: 0.7, times: ['baseline'] }, smallWorker] satisfies Target[],
};

export const growthCases: Cases = {
  'big-backlog': {
    title: 'Drain 2,000,000',
    ...keepsPace,
    ...draining(10 * BACKLOG, undefined, { limitMs: 120_000 }),
  },

  'waiting-timers': {
    title: 'Drain 200,000 with 5,000,000 timers waiting',
    ...keepsPace,
    ...draining(BACKLOG, undefined, { leavesTimers: true }),
    async prepare(run) {
      const client = await run.open();
      const tomorrow = Date.now() + 86_400_000;
      await fill(client, run.scaled(5_000_000), (n) => ({ data: payload(n), at: new Date(tomorrow + n * 10) }));
      await fill(client, run.scaled(BACKLOG));
    },
  },

  'long-history': {
    title: 'Drain 200,000 with 5,000,000 deliveries of history',
    ...keepsPace,
    ...draining(BACKLOG),
    async prepare(run) {
      const client = await run.open();
      await makeHistory(client, run.scaled(5_000_000));
      await fill(client, run.scaled(BACKLOG));
    },
  },

  subscriptions: {
    title: 'Publish from 32 callers with 10,000 subscriptions, to each topic in turn',
    baseline: 'publish',
    targets: [{ level: 'must', atLeast: 0.5, times: ['baseline'] }],
    setup: { queues: queueNames(10_000) },
    prepare: (run) => run.open(),
    measure: publishing(),
  },

  'largest-messages': {
    title: 'Drain 1,000 messages of nearly 1 MiB',
    targets: [smallWorker],
    ...draining(1000, (n) => ({ data: payload(n, 1_040_000) })),
  },
};
