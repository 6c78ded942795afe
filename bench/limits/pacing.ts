import type { Postrider } from '../../dist/index.js';
import { type Figure, type Fleet, fill, median, waits } from './check.js';

const BACKLOG = 20_000;
const SECONDS = 10;
const RATE = 200;

/** One tenant's backlog in a rate-limited queue, and another tenant's single messages behind it. */
export async function pacing(post: Postrider, fleet: Fleet): Promise<Figure[]> {
  await post.queues.define('paced', { subscribe: 'paced', rate: `${RATE}/s`, settings: { duration: 10 } });
  await fill(post, BACKLOG, () => ({ topic: 'paced', tenant: 'flood' }));
  const behind = await waits(post, fleet, 50, { topic: 'paced', tenant: 'quiet' });
  const starts = (await fleet.successes(RATE * SECONDS, () => true)).map(({ start }) => start);
  const inSecond = starts.map((from) => starts.filter((start) => start >= from && start < from + 1000).length);
  return [
    { name: `${RATE}/s: most starts in a sliding second`, value: Math.max(...inSecond), most: 210 },
    {
      name: `${RATE}/s: mean starts a second`,
      value: ((starts.length - 1) * 1000) / (starts.at(-1)! - starts[0]!),
      least: 190,
    },
    { name: 'Another tenant behind 20,000: median wait, ms', value: median(behind) },
    { name: 'Another tenant behind 20,000: longest wait, ms', value: Math.max(...behind), most: 100 },
  ];
}
