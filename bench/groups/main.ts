// Compares the draining of one `whenEnded` group with that of the same messages in no group.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Postrider } from '../../dist/index.js';
import { median } from '../limits/check.js';
import { startStore } from '../runner/stores.js';

const COUNT = 100_000;
const WORKERS = 4;
const RUNS = 3;
const LEAST_RATIO = 0.5;

const queues = { chunks: { subscribe: 'chunk' }, endings: { subscribe: 'ended' } };
const messages = Array.from({ length: COUNT }, (_, n) => ({ topic: 'chunk', data: { n, text: 'x'.repeat(180) } }));

/** Deliveries a second, from resuming the queue until the last outcome is stored. */
async function drain(post: Postrider, whenEnded?: { topic: string; data: null }): Promise<number> {
  await post.queues.pause('chunks');
  await post.publishMany(messages, { whenEnded });
  const start = performance.now();
  await post.queues.resume('chunks');
  const unfinished = () =>
    post.deliveries.list({ queue: 'chunks', state: ['waiting', 'running'], order: 'newest', limit: 1 });
  while ((await unfinished()).items.length > 0) await sleep(20);
  return (COUNT * 1000) / (performance.now() - start);
}

console.log('| Store | Plain, a second | In one group | Ratio | |\n|---|---|---|---|---|');
for (const kind of ['sqlite', 'postgres'] as const) {
  const { database, destroy } = await startStore(kind);
  const post = await Postrider.open({ database, queues });
  const script = new URL('worker.ts', import.meta.url);
  const workers = Array.from({ length: WORKERS }, () => fork(script, [database], { execArgv: ['--import', 'tsx'] }));
  try {
    await Promise.all(workers.map((worker) => once(worker, 'message')));
    const plain: number[] = [];
    const grouped: number[] = [];
    for (let run = 0; run < RUNS; run++) {
      plain.push(await drain(post));
      grouped.push(await drain(post, { topic: 'ended', data: null }));
    }
    const { items } = await post.deliveries.list({ queue: 'endings' });
    const counts = items.map(({ headers }) => headers['postrider-delivered']);
    if (`${counts}` !== `${Array(RUNS).fill(COUNT)}`) throw new Error(`The groups were announced with ${counts}`);
    const ratio = median(grouped) / median(plain);
    if (ratio < LEAST_RATIO) process.exitCode = 1;
    const figures = [median(plain).toFixed(0), median(grouped).toFixed(0), ratio.toFixed(2)];
    console.log(`| ${kind} | ${figures.join(' | ')} | ${ratio < LEAST_RATIO ? 'MISSED' : ''} |`);
  } finally {
    for (const worker of workers) worker.kill('SIGKILL');
    await post.close();
    await destroy();
  }
}
