import type { Publication, Row, Stored } from '../records.js';
import { decodeRow } from '../rows.js';
import { WIDTH } from './functions/columns.js';

/** What travels with a publication beside its messages. */
export interface Envelope {
  store: string;
  now: number | null;
  lockTimeout: number | null;
  notification: [channel: string, payload: string] | null;
}

type Value = string | number | boolean | null;

/** A value as a field of a record. */
function field(value: Value): string {
  if (typeof value === 'string') return `"${value.replace(/["\\]/g, '\\$&')}"`;
  return value === null ? '' : `${value}`;
}

/** Takes rows, and writes each column as a field if all of them agree on it, or else as a list. */
class Table {
  count = 0;
  #first: Value[] | undefined;
  readonly #lists: Value[][] = [];

  add(row: Value[]): void {
    this.#first ??= row;
    for (let column = 0; column < row.length; column++) {
      const first = this.#first[column] as Value;
      if (!this.#lists[column] && row[column] === first) continue;
      this.#lists[column] ??= new Array(this.count).fill(first);
      this.#lists[column]!.push(row[column] as Value);
    }
    this.count++;
  }

  /** Each with the separator before it. */
  write(width: number): [fields: string, lists: string] {
    let fields = '';
    let lists = '';
    for (let column = 0; column < width; column++) {
      const list = this.#lists[column];
      fields += list ? ',' : `,${field(this.#first?.[column] ?? null)}`;
      lists += list ? `\x1d${list.join('\x1c')}` : '\x1d';
    }
    return [fields, lists];
  }
}

/** The text that the `append` functions take, with its values in the order of `columns.ts`. */
export function encodePublication({ version, messages }: Publication, envelope: Envelope): string {
  const ofMessages = new Table();
  const ofDeliveries = new Table();
  const parts = [''];
  messages.forEach((m, n) => {
    parts.push(m.json);
    let queues = '';
    for (const d of m.deliveries) {
      queues += queues === '' ? d.queue : `,${d.queue}`;
      ofDeliveries.add([n === ofDeliveries.count ? null : n + 1, d.queue, d.wait, d.life, d.ordered, d.secret]);
    }
    ofMessages.add([
      m.topic,
      m.tenant || null,
      m.key,
      m.headers,
      m.rank,
      m.size,
      m.at,
      m.wait,
      m.life,
      `{${queues}}`,
      m.replaces,
      m.once?.scope ?? null,
      m.once?.window ?? null,
      m.cancels.length > 0 ? `{${m.cancels}}` : null,
    ]);
  });
  const { store, now, lockTimeout, notification } = envelope;
  const [channel = null, wake = null] = notification ?? [];
  const header = [store, version, messages.length, ofDeliveries.count, now, lockTimeout, channel, wake].map(field);
  const [messageFields, messageLists] = ofMessages.write(WIDTH.message);
  const [deliveryFields, deliveryLists] = ofDeliveries.write(WIDTH.delivery);
  parts[0] = `(${header}${messageFields}${deliveryFields})${messageLists}${deliveryLists}`;
  return parts.join('\x1e');
}

/** The texts that `append_part` takes. */
export function* encodeParts(parts: Iterable<Publication | null>, envelope: Envelope): Generator<string> {
  for (const part of parts) yield part ? encodePublication(part, envelope) : '';
}

/** Reads what `append` gives. */
export function decodeStored(text: string): Stored & { transaction: string } {
  const [transaction, fresh, firsts] = text.split('|') as [string, string, string];
  const ids = fresh.split(',');
  if (firsts === '') return { transaction, ids, duplicates: [] };
  return { transaction, ids: firsts.split(','), duplicates: ids.flatMap((id, n) => (id === '0' ? [n] : [])) };
}

/** Reads the pairs of token and record that `held` gives. */
export function decodeHeld(text: string): Row[] {
  const parts = text.split('\x1e');
  return parts.flatMap((part, n) => (n % 2 === 1 ? [decodeRow(part, parts[n - 1] || null)] : []));
}
