import type { DeliveryItem } from '../admin/items.js';
import { pageJson } from '../http/writing.js';
import { moment, oneLine, shortened } from './format.js';
import { say } from './output.js';

export const ITEM_HEAD = ['ID', 'STATE', 'QUEUE', 'TOPIC', 'TENANT', 'KEY', 'TRIES', 'TIME', 'LAST WORD'];

/** A delivery as a table's row. Its time is when it ended, or else when it is due. */
export function itemRow(item: DeliveryItem): string[] {
  const { id, state, queue, topic, tenant = '-', key = '-', attempts, endedAt, dueAt, history } = item;
  const last = history.at(-1);
  const word = shortened(last?.error ?? last?.note ?? '', 60);
  return [id, state, queue, topic, tenant, key, String(attempts), moment(endedAt ?? dueAt), word];
}

/** Prints a page as the HTTP API gives it. */
export function sayPage(items: DeliveryItem[], next: string | undefined): void {
  say(oneLine(pageJson({ items, next })));
}
