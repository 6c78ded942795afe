import type { NewDelivery, NewMessage, Publication, Row, Stored } from '../records.js';
import { decodeRow } from '../rows.js';
import { COLUMNS, type Column } from './functions/append.js';

type Value = string | number | null;

/** What travels with a publication beside its messages. */
export interface Envelope {
  store: string;
  now: number | null;
  lockTimeout: number | null;
  notification: [channel: string, payload: string] | null;
}

/** Joins one value of each item, or gives nothing when no item has one. */
function column<T>(items: T[], read: (item: T) => Value): string {
  if (items.length === 1) return `${read(items[0]!) ?? ''}`;
  return items.some((item) => read(item) !== null) ? items.map(read).join('\x1e') : '';
}

/** The text that the `append` function takes. */
export function encodePublication({ version, messages }: Publication, envelope: Envelope): string {
  const deliveries: { n: number; m: NewMessage; d: NewDelivery }[] = [];
  messages.forEach((m, position) => {
    for (const d of m.deliveries) deliveries.push({ n: position + 1, m, d });
  });
  const { store, now, lockTimeout, notification } = envelope;
  const columns: Record<Column, string> = {
    header: [store, version, messages.length, now, lockTimeout, ...(notification ?? [])].join('\x1e'),
    topic: column(messages, (m) => m.topic),
    tenant: column(messages, (m) => m.tenant || null),
    key: column(messages, (m) => m.key),
    headers: column(messages, (m) => m.headers),
    data: column(messages, (m) => m.json),
    rank: column(messages, (m) => m.rank || null),
    at: column(messages, (m) => m.at),
    wait: column(messages, (m) => m.wait || null),
    life: column(messages, (m) => m.life),
    queues: column(messages, (m) => `{${m.deliveries.map((d) => d.queue)}}`),
    replaces: column(messages, (m) => m.replaces),
    once: column(messages, (m) => m.once?.scope ?? null),
    window: column(messages, (m) => m.once?.window ?? null),
    cancels: column(messages, (m) => (m.cancels.length > 0 ? `{${m.cancels}}` : null)),
    'd.n': column(deliveries, ({ n }) => n),
    'd.queue': column(deliveries, ({ d }) => d.queue),
    'd.tenant': column(deliveries, ({ m }) => m.tenant || null),
    'd.key': column(deliveries, ({ m }) => m.key),
    'd.rank': column(deliveries, ({ m }) => m.rank || null),
    'd.size': column(deliveries, ({ m }) => m.size),
    'd.at': column(deliveries, ({ m }) => m.at),
    'd.wait': column(deliveries, ({ d }) => d.wait || null),
    'd.life': column(deliveries, ({ d }) => d.life),
    'd.ordered': column(deliveries, ({ d }) => (d.ordered ? 1 : null)),
    'd.secret': column(deliveries, ({ d }) => d.secret),
  };
  return COLUMNS.map((name) => columns[name]).join('\x1d');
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
