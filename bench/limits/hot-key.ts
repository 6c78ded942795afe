import type { Postrider } from '../../dist/index.js';
import { machineTime } from '../../test/support/fleet.js';
import { type Figure, type Fleet, fill, median, waits } from './check.js';

const WAITING = 100_000;
const MESSAGES = 5000;
const KEYS = 1000;
const topic = 'ordered';

/** Other keys of an ordered queue, before and after one key of the same tenant gets a long line. */
export async function hotKey(post: Postrider, fleet: Fleet): Promise<Figure[]> {
  await post.queues.define(topic, { subscribe: topic, ordered: true });
  let rounds = 0;
  const rate = async (): Promise<number> => {
    const prefix = `round ${rounds++} `;
    const began = machineTime();
    await fill(post, MESSAGES, (n) => ({ topic, key: prefix + (n % KEYS) }));
    const spans = await fleet.successes(MESSAGES, ({ key }) => key!.startsWith(prefix));
    return (MESSAGES * 1000) / (spans.at(-1)!.start - began);
  };
  const measure = async (): Promise<{ wait: number; rate: number }> => ({
    wait: median(await waits(post, fleet, 15, { topic })),
    rate: median([await rate(), await rate(), await rate()]),
  });

  // The first round only warms the processes up.
  await rate();
  const alone = await measure();
  await fill(post, WAITING, () => ({ topic, key: 'hot' }));
  const [atOnce] = await waits(post, fleet, 1, { topic });
  const beside = await measure();
  const { count: left } = await post.deliveries.count({ key: 'hot', state: 'waiting' });
  return [
    { name: '1,000 keys alone: deliveries a second', value: alone.rate },
    {
      name: '1,000 keys beside the hot key: deliveries a second',
      value: beside.rate,
      least: Math.round(alone.rate * 0.8),
    },
    { name: 'A new key alone: median wait, ms', value: alone.wait },
    { name: 'A new key beside the hot key: median wait, ms', value: beside.wait, most: Math.round(alone.wait + 10) },
    { name: 'A new key just after the 100,000 were published: wait, ms', value: atOnce!, most: 100 },
    { name: 'Still waiting on the hot key at the end', value: left, least: WAITING / 2 },
  ];
}
