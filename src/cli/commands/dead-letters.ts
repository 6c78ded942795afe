import { withPostrider } from '../config/connection.js';
import { type FilterFlags, filterOf } from '../filter.js';
import { grouped, moment, table } from '../format.js';
import { report } from '../output.js';

export function deadLetters(flags: FilterFlags): Promise<void> {
  return withPostrider(flags, async (post) => {
    const items = await post.statistics.deadLetters(filterOf(flags));
    const rows = items.map(({ queue, count, lastAt, error }) => [
      queue,
      { figure: grouped(count) },
      moment(lastAt),
      error,
    ]);
    report(
      flags,
      { items },
      rows.length > 0 ? table([['QUEUE', 'DEAD', 'LATEST', 'ERROR GROUP'], ...rows]) : 'No dead delivery matches.',
    );
  });
}
