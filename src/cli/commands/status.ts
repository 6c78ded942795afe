import type { QueueStatus } from '../../admin/queues.js';
import type { WorkerStatus } from '../../admin/statistics.js';
import { state } from '../../http/shapes.js';
import { type Flags, withPostrider } from '../config/connection.js';
import { grouped, span, table } from '../format.js';
import { report } from '../output.js';

const STATES = state.options;

function queueLines(queues: QueueStatus[]): string[] {
  if (queues.length === 0) return ['No queue is defined.'];
  const rows = queues.map(({ name, counts, cap, oldestDueAge, paused, breaker }) => [
    name,
    ...STATES.map((state) => ({ figure: grouped(counts[state]) + (counts[state] >= cap ? '+' : '') })),
    { figure: oldestDueAge === null ? '-' : span(oldestDueAge) },
    [paused && 'paused', breaker === 'open' && 'breaker open'].filter(Boolean).join(', '),
  ]);
  return table([['queue', ...STATES, 'oldest due', ''].map((name) => name.toUpperCase()), ...rows]);
}

function workerLines(workers: WorkerStatus[]): string[] {
  if (workers.length === 0) return ['No worker is live.'];
  const rows = workers.map(({ host, pid, fair, burst, queues }) => [
    `${host}:${pid}`,
    ...[fair, burst].map(({ used, size }) => ({ figure: `${used}/${size}` })),
    queues.join(', '),
  ]);
  return table([['WORKER', 'FAIR', 'BURST', 'QUEUES'], ...rows]);
}

export function status(flags: Flags): Promise<void> {
  return withPostrider(flags, async (post) => {
    const [queues, workers] = await Promise.all([post.queues.list(), post.statistics.workers()]);
    report(flags, { queues, workers }, [...queueLines(queues), '', ...workerLines(workers)]);
  });
}
