import type { DeliveryFilter } from '../../admin/filter.js';
import type { DeliveryItem } from '../../admin/items.js';
import { withPostrider } from '../config/connection.js';
import { Failure, MISUSED } from '../failure.js';
import { type FilterFlags, filterOf } from '../filter.js';
import { moment, oneLine, shortened, table } from '../format.js';
import { sayPage } from '../items.js';
import { say, warn } from '../output.js';

const MOST = 1000;

function deliveryLines({ id, queue, state, history, dueAt, expiresAt, secretState }: DeliveryItem): string[] {
  const steps = history.map(({ at, outcome, error, note }) => [
    moment(at),
    outcome,
    [error, note].filter(Boolean).join(' | '),
  ]);
  if (state === 'waiting') steps.push([moment(dueAt), 'due', expiresAt ? `expires ${moment(expiresAt)}` : '']);
  const secret = secretState ? `, secret ${secretState}` : '';
  return [`  ${queue}: ${state} (delivery ${id}${secret})`, ...table(steps).map((line) => `    ${line}`)];
}

function story(items: DeliveryItem[]): string[] {
  return items.flatMap((item, n) => {
    const { messageId, topic, publishedAt, tenant, key, headers, json } = item;
    if (messageId === items[n - 1]?.messageId) return deliveryLines(item);
    const facts = Object.entries({ tenant, key, ...headers, data: shortened(oneLine(json), 2000) });
    return [
      ...(n > 0 ? [''] : []),
      `Message ${messageId}: ${topic}, published ${moment(publishedAt)}`,
      ...facts.filter(([, value]) => value !== undefined).map(([name, value]) => `  ${name} = ${value}`),
      ...deliveryLines(item),
    ];
  });
}

/** A key may look like an id, and then the key wins. No reading may overrule a flag. */
function readings(reference: string | undefined, filter: DeliveryFilter): DeliveryFilter[] {
  if (reference === undefined) return [filter];
  return (['key', 'messageId', 'id'] as const)
    .filter((field) => (filter[field] ?? reference) === reference)
    .map((field) => ({ ...filter, [field]: reference }));
}

export async function show(reference: string | undefined, flags: FilterFlags): Promise<void> {
  const filter = filterOf(flags);
  if (reference === undefined && Object.keys(filter).length === 0) {
    throw new Failure("Give a key, a message's id or a delivery's id.", MISUSED);
  }
  await withPostrider(flags, async (post) => {
    for (const reading of readings(reference, filter)) {
      const { items, next } = await post.deliveries.list({ ...reading, limit: MOST, order: 'newest' });
      if (items.length === 0) continue;
      items.reverse();
      if (flags.json) sayPage(items, next);
      else say(story(items));
      if (next) warn('Only the newest 1,000 deliveries are shown. "postrider list" pages through all.');
      return;
    }
    throw new Failure('No delivery matches. The message may have matched no queue, or be no longer kept.');
  });
}
