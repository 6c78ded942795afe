import type { Publication, Row, Stored } from '../records.js';
import { decodeRow } from '../rows.js';
import { COLUMNS, type Column } from './functions/append.js';

const AT = Object.fromEntries(COLUMNS.map((name, position) => [name, position])) as Record<Column, number>;

/** What travels with a publication beside its messages. */
export interface Envelope {
  store: string;
  now: number | null;
  lockTimeout: number | null;
  notification: [channel: string, payload: string] | null;
}

/** Joins the values of one column. Missing ones at its end are left off, so a column that nobody uses is empty. */
class Cells {
  text = '';
  #row = 0;

  set(row: number, value: string | number): void {
    if (row > this.#row) this.text += row - this.#row === 1 ? '\x1e' : '\x1e'.repeat(row - this.#row);
    this.#row = row;
    this.text += value;
  }
}

/** The text that the `append` function takes. */
export function encodePublication({ version, messages }: Publication, envelope: Envelope): string {
  const columns: (Cells | undefined)[] = [];
  const put = (column: number, row: number, value: string | number | null): void => {
    if (value === null) return;
    columns[column] ??= new Cells();
    columns[column].set(row, value);
  };
  const { store, now, lockTimeout, notification } = envelope;
  put(AT.header, 0, [store, version, messages.length, now, lockTimeout, ...(notification ?? [])].join('\x1e'));
  let row = 0;
  messages.forEach((m, n) => {
    let queues = '';
    for (const d of m.deliveries) {
      queues += queues === '' ? d.queue : `,${d.queue}`;
      put(AT['d.n'], row, n + 1);
      put(AT['d.queue'], row, d.queue);
      put(AT['d.tenant'], row, m.tenant || null);
      put(AT['d.key'], row, m.key);
      put(AT['d.rank'], row, m.rank || null);
      put(AT['d.size'], row, m.size);
      put(AT['d.at'], row, m.at);
      put(AT['d.wait'], row, d.wait || null);
      put(AT['d.life'], row, d.life);
      put(AT['d.ordered'], row, d.ordered ? 1 : null);
      put(AT['d.secret'], row++, d.secret);
    }
    put(AT.topic, n, m.topic);
    put(AT.tenant, n, m.tenant || null);
    put(AT.key, n, m.key);
    put(AT.headers, n, m.headers);
    put(AT.data, n, m.json);
    put(AT.rank, n, m.rank || null);
    put(AT.at, n, m.at);
    put(AT.wait, n, m.wait || null);
    put(AT.life, n, m.life);
    put(AT.queues, n, `{${queues}}`);
    put(AT.replaces, n, m.replaces);
    put(AT.once, n, m.once?.scope ?? null);
    put(AT.window, n, m.once?.window ?? null);
    put(AT.cancels, n, m.cancels.length > 0 ? `{${m.cancels}}` : null);
  });
  return COLUMNS.map((_, column) => columns[column]?.text ?? '').join('\x1d');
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
