import type { Finding } from '../../index.js';
import { type Flags, withPostrider } from '../config/connection.js';
import { FAILED } from '../failure.js';
import { counted } from '../format.js';
import { report } from '../output.js';

/** What to do about a finding, from the command line. */
function remedyOf({ level, check, queue }: Finding, isRemoved: boolean): string {
  const mending = isRemoved ? 'discard them, or define it again and redrive' : 'redrive or discard';
  const remedies: Record<Finding['check'], string> = {
    'no-workers': 'Start "postrider serve" or your own.',
    'no-worker':
      level === 'note' ? 'That is as it should be if they run only now and then.' : 'Start its worker or consumer.',
    paused: `"postrider resume ${queue}" lifts that.`,
    outage: 'It goes on by itself once the destination is back.',
    overdue: `"postrider list -q ${queue} --state waiting --order oldest" shows why.`,
    dead: `See "postrider dead-letters -q ${queue}", then ${mending}.`,
    unrouted: 'Mend the topic, or subscribe a queue and replay it.',
    undeclared: 'Remove it, or start its service.',
    'missing-key': 'Its workers need that key.',
    'plain-secrets': 'Set secretKeys wherever secrets are published.',
    'old-snapshot': 'Find it in pg_stat_activity.',
  };
  return remedies[check];
}

export function doctor(flags: Flags): Promise<void> {
  return withPostrider(flags, async (post, { shown }) => {
    const status = await post.statistics.status();
    const removed = new Set<unknown>(status.queues.filter((queue) => queue.removed).map(({ name }) => name));
    const findings = status.findings.map((one) => ({
      ...one,
      text: `${one.text} ${remedyOf(one, removed.has(one.queue))}`,
    }));
    const problems = findings.filter(({ level }) => level === 'problem').length;
    const lines = findings.map(({ level, text }) => `${level.padEnd(7)}  ${text}`);
    report(flags, { healthy: problems === 0, findings }, [
      ...lines,
      `${problems === 0 ? 'No problems' : counted(problems, 'problem')} in ${shown}.`,
    ]);
    if (problems > 0) process.exitCode = FAILED;
  });
}
