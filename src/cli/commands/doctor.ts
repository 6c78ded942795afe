import type { Postrider, QueueStatus, WorkerStatus } from '../../index.js';
import { serves } from '../../policy/serving.js';
import { type Flags, withPostrider } from '../config/connection.js';
import { FAILED } from '../failure.js';
import { counted, span } from '../format.js';
import { report } from '../output.js';

/** A note is worth knowing, and may be as it was meant. */
interface Finding {
  level: 'problem' | 'note';
  check: string;
  text: string;
}

const OLD_SNAPSHOT = 5 * 60_000;

const problem = (check: string, text: string): Finding => ({ level: 'problem', check, text });
const note = (check: string, text: string): Finding => ({ level: 'note', check, text });

function* examine(
  { name, counts, oldestDueAge, paused, breaker }: QueueStatus,
  workers: WorkerStatus[],
): Generator<Finding> {
  if (paused) yield note('paused', `Queue "${name}" is paused. "postrider resume ${name}" lifts that.`);
  else if (!workers.some((worker) => serves(worker, name))) {
    // A consumer that pulls is seen only by what it holds.
    yield oldestDueAge !== null && counts.running === 0
      ? problem(
          'no-worker',
          `Queue "${name}" has no live worker, and a delivery has been due for ${span(oldestDueAge)}. Start its worker or consumer.`,
        )
      : note('no-worker', `Queue "${name}" has no live worker. That is as it should be if consumers pull from it.`);
  }
  if (breaker === 'open')
    yield problem(
      'outage',
      `Queue "${name}" is held, as its destination is down. "postrider list -q ${name}" shows why.`,
    );
  if (counts.dead > 0) {
    yield problem(
      'dead',
      `Queue "${name}" has ${counted(counts.dead, 'dead delivery')}. See "postrider list -q ${name} --state dead", then redrive or discard.`,
    );
  }
}

async function* findings({ queues, statistics }: Postrider): AsyncGenerator<Finding> {
  const workers = await statistics.workers();
  if (workers.length === 0)
    yield problem(
      'no-workers',
      'No worker is live, so nothing is delivered, expired or pruned. Start "postrider serve" or your own.',
    );
  for (const queue of await queues.list()) yield* examine(queue, workers);
  for (const { topic, count } of await statistics.unrouted()) {
    yield problem(
      'unrouted',
      `Topic "${topic}" has ${counted(count, 'unrouted message')}. Mend the topic, or subscribe a queue and replay it.`,
    );
  }
  const { plainSecrets, oldestSnapshotAge, undeclaredQueues, unreadableQueues } = await statistics.inspect();
  for (const name of undeclaredQueues) {
    yield problem(
      'undeclared',
      `No running code declares queue "${name}" any more, and it goes on collecting deliveries. Remove it, or start its service.`,
    );
  }
  for (const name of unreadableQueues) {
    yield note(
      'missing-key',
      `Queue "${name}" has secrets under a key that this command's secretKeys lacks. Its workers need that key.`,
    );
  }
  if (plainSecrets > 0)
    yield problem(
      'plain-secrets',
      `The database holds ${counted(plainSecrets, 'unencrypted secret')}. Set secretKeys wherever secrets are published.`,
    );
  if ((oldestSnapshotAge ?? 0) > OLD_SNAPSHOT) {
    yield problem(
      'old-snapshot',
      `A transaction has been open for ${span(oldestSnapshotAge!)}, which holds back vacuum and slows the queues. Find it in pg_stat_activity.`,
    );
  }
}

export function doctor(flags: Flags): Promise<void> {
  return withPostrider(flags, async (post, { shown }) => {
    const found: Finding[] = [];
    for await (const finding of findings(post)) found.push(finding);
    const problems = found.filter(({ level }) => level === 'problem').length;
    const lines = found.map(({ level, text }) => `${level.padEnd(7)}  ${text}`);
    report(flags, { healthy: problems === 0, findings: found }, [
      ...lines,
      `${problems === 0 ? 'No problems' : counted(problems, 'problem')} in ${shown}.`,
    ]);
    if (problems > 0) process.exitCode = FAILED;
  });
}
