import type { Answers } from './answers.js';
import { get } from './api.js';
import { type Live, useLive } from './live.js';

/** Each topic takes a request, so only the commonest are asked about. */
const ASKED = 10;

/** Topics that no queue took, less those that exist to cancel, which are no cause for worry. */
export function useUnrouted(): Live<Answers['statistics/unrouted']['items']> {
  return useLive('unrouted', async () => {
    const { items } = await get('statistics/unrouted');
    const routes = await Promise.all(items.slice(0, ASKED).map(({ topic }) => get('routing', { topic })));
    return items.filter((_, n) => !routes[n]?.cancels.length);
  });
}
