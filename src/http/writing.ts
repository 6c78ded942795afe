import { LIMITS } from './limits.js';

/** Writes answers. A message's `data` is pasted into the text, and never parsed and rewritten. */

/** A record's JSON, with `json` as its `data`. */
export function withData(record: object, json: string): string {
  return `${JSON.stringify(record).slice(0, -1)},"data":${json}}`;
}

/** A listed delivery's or schedule's JSON. Stored text that is damaged shows only in `json`. */
export function itemJson({ data, ...item }: { data: unknown; json: string }): string {
  return withData(item, data === undefined ? 'null' : item.json);
}

interface Page<Item> {
  items: Item[];
  next: string | undefined;
}

export function pageJson({ items, next }: Page<{ data: unknown; json: string }>): string {
  return `{"items":[${items.map(itemJson).join(',')}],"next":${JSON.stringify(next ?? null)}}`;
}

/** A page of large messages ends early, and goes on from there. */
export function fitted<Item extends { id: string; json: string }>(page: Page<Item>): Page<Item> {
  let room: number = LIMITS.pageText;
  const cut = page.items.findIndex(({ json }) => {
    room -= 2 * json.length;
    return room < 0;
  });
  return cut < 1 ? page : { items: page.items.slice(0, cut), next: page.items[cut - 1]!.id };
}
