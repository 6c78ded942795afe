import type { ListOptions } from '../../admin/deliveries.js';
import { withPostrider } from '../config/connection.js';
import { type FilterFlags, filterOf } from '../filter.js';
import { table } from '../format.js';
import { firstMatches, ITEM_HEAD, itemRow, sayPage } from '../items.js';
import { say, warn } from '../output.js';

export function list(flags: FilterFlags & Pick<ListOptions, 'limit' | 'after' | 'order'>): Promise<void> {
  return withPostrider(flags, async (post) => {
    const filter = { ...filterOf(flags), order: flags.order };
    const { items, next } = await firstMatches(
      (after, limit) => post.deliveries.list({ ...filter, after, limit }),
      flags.after,
      flags.limit!,
    );
    if (flags.json) return sayPage(items, next);
    say(items.length > 0 ? table([ITEM_HEAD, ...items.map(itemRow)]) : 'No delivery matches.');
    if (next) warn(`There ${flags.contains ? 'may be' : 'are'} more: add --after ${next}`);
  });
}
