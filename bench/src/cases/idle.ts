import { setTimeout as sleep } from 'node:timers/promises';
import { now, perSecond, queueNames, residentMegabytes } from '../load.js';
import { connect } from '../postgres.js';
import type { Case } from './case.js';

const ACTIVITY = `
  SELECT (SELECT coalesce(sum(calls), 0)::int FROM pg_stat_statements
          WHERE toplevel AND query NOT LIKE '%pg_stat_statements%') AS queries,
         (SELECT count(*)::int FROM pg_stat_activity
          WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()) AS connections`;

export const idle: Case = {
  title: 'One worker on 1,000 empty queues for 30 s (BullMQ needs a connection for each, and is left out)',
  rivals: ['graphile-worker', 'pg-boss'],
  tuning: 'idle',
  setup: { queues: queueNames(1000) },
  postgres: { countStatements: true },
  targets: [
    { level: 'must', figure: 'queries/s', atMost: 5 },
    { level: 'must', figure: 'connections', atMost: 4 },
    { level: 'must', figure: 'MB', atMost: 100 },
  ],
  prepare: (run) => run.open(),
  async measure(run) {
    const worker = await (await run.open()).work(() => {});
    await sleep(3000);
    const figures = { ...(await run.beside()), MB: residentMegabytes() };
    await worker.stop();
    return figures;
  },
  async beside(run) {
    const observer = await connect(run.setup.database);
    const [start, before] = [now(), (await observer.query(ACTIVITY)).rows[0]];
    await sleep(run.scaled(30_000));
    const after = (await observer.query(ACTIVITY)).rows[0];
    await observer.end();
    return { 'queries/s': perSecond(after.queries - before.queries, start), connections: after.connections };
  },
};
