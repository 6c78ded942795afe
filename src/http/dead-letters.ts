import type { DeliveryFilter } from '../index.js';
import type { Confined } from './confinement/index.js';
import { LIMITS } from './limits.js';

/** A queue's dead deliveries that ended with the same error. */
interface Group {
  queue: string;
  error: string;
  count: number;
  lastAt: Date;
  ids: string[];
}

/** Groups the newest dead deliveries, the largest group first. `capped` means that there are older ones. */
export async function groupDeadLetters(
  post: Confined,
  filter: DeliveryFilter,
): Promise<{ items: Group[]; capped: boolean }> {
  const groups = new Map<string, Group>();
  let after: string | undefined;
  let room: number = LIMITS.ids;
  let text = 0;
  do {
    const limit = Math.min(room, LIMITS.page);
    const page = await post.deliveries.list({ ...filter, state: 'dead', order: 'newest', limit, after });
    room -= page.items.length;
    for (const { id, queue, history, endedAt, json } of page.items) {
      text += json.length;
      const error = history.findLast((step) => step.error)?.error ?? '';
      const name = `${queue} ${error}`;
      const group = groups.get(name) ?? { queue, error, count: 0, lastAt: endedAt!, ids: [] };
      group.count = group.ids.push(id);
      if (endedAt! > group.lastAt) group.lastAt = endedAt!;
      groups.set(name, group);
    }
    after = page.next;
  } while (after && room > 0 && text < LIMITS.groupedText);
  return { items: [...groups.values()].sort((a, b) => b.count - a.count), capped: after !== undefined };
}
