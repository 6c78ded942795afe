import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Figures } from '../src/cases/case.js';
import { now, perSecond, QUEUE } from '../src/load.js';
import { loadBacklog } from './backlog.js';

const WARM_UP = 1500;
/** Above what one process can deliver in a second: 64 slots, of 20 ms. */
const CEILING = 3200;

const answer = (worker: ChildProcess) => once(worker, 'message', { signal: AbortSignal.timeout(60_000) });

async function deliveredBy(workers: ChildProcess[]): Promise<number> {
  const counts = await Promise.all(workers.map((worker) => worker.send('count') && answer(worker)));
  return counts.reduce((sum, [count]) => sum + count, 0);
}

/** Deliveries per second of `length` processes with default settings, over `ms` of a backlog that outlasts them. */
async function rateOf(length: number, ms: number, database: string): Promise<number> {
  await loadBacklog(database, Math.ceil((length * CEILING * (WARM_UP + ms)) / 1000));
  const workers = Array.from({ length }, () => fork(new URL('worker.ts', import.meta.url), [database, QUEUE]));
  try {
    await Promise.all(workers.map(answer));
    await deliveredBy(workers);
    await sleep(WARM_UP);
    const [before, start] = [await deliveredBy(workers), now()];
    await sleep(ms);
    return perSecond((await deliveredBy(workers)) - before, start);
  } finally {
    await Promise.all(workers.map((worker) => worker.kill() && once(worker, 'exit')));
  }
}

export async function measureProcesses(ms: number, database: () => Promise<string>): Promise<Figures> {
  const one = await rateOf(1, ms, await database());
  const four = await rateOf(4, ms, await database());
  return { '4 processes / 1': four / one, '1 process/s': one, '4 processes/s': four };
}
