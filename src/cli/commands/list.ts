import type { ListOptions } from '../../admin/deliveries.js';
import { withPostrider } from '../config/connection.js';
import { type FilterFlags, filterOf } from '../filter.js';
import { table } from '../format.js';
import { ITEM_HEAD, itemRow, sayPage } from '../items.js';
import { say, warn } from '../output.js';

export function list(flags: FilterFlags & Pick<ListOptions, 'limit' | 'after' | 'order'>): Promise<void> {
  return withPostrider(flags, async (post) => {
    const { limit, after, order } = flags;
    const { items, next } = await post.deliveries.list({ ...filterOf(flags), limit, after, order });
    if (flags.json) return sayPage(items, next);
    say(items.length > 0 ? table([ITEM_HEAD, ...items.map(itemRow)]) : 'No delivery matches.');
    if (next) warn(`There are more: add --after ${next}`);
  });
}
