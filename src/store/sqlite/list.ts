import { messageConditions, type Source } from '../conditions.js';
import { keyHolderSql } from '../figures.js';
import type { DeliveryRef } from '../records.js';
import {
  ENDED_BATCH,
  type Filter,
  type Listed,
  type ListedMessage,
  type ListedPage,
  type MessageFilter,
  PAGE_BYTES,
  type Page,
} from '../reports.js';
import { ERASED } from '../stages.js';
import { matching, SQLITE, startsAtMessages } from './filter.js';
import type { Session } from './session.js';

const COLUMNS: Record<Source, string> = {
  deliveries: `iif(d.claim_token is null, 'waiting', 'running') as state, null as endedAt, d.has_secret as hadSecret, null as note,
    null as duration, ${keyHolderSql('$deliveries')} as keyHolder`,
  ended_deliveries:
    'd.state, d.ended_at as endedAt, d.had_secret as hadSecret, d.note, d.duration_ms as duration, null as keyHolder',
};
const SOURCES = Object.keys(COLUMNS) as Source[];

export function list(db: Session, filter: Filter, { after, newestFirst, limit }: Page): ListedPage {
  const [direction, beyond] = newestFirst ? ['desc', '<'] : ['asc', '>'];
  const orderBy = (id: string): string => `order by ${id} ${direction}, d.queue_id ${direction} limit @limit`;
  const pages = SOURCES.map((source) => {
    const id = startsAtMessages(source, filter) ? 'm.id' : 'd.message_id';
    const resume = after ? `and (${id}, d.queue_id) ${beyond} (@afterMessage, @afterQueue)` : '';
    return `select * from (select d.message_id, d.queue_id, '${source}' as source from ${matching(source, filter)} ${resume} ${orderBy(id)})`;
  });
  const found = db.tuples<[message: string, queue: number, Source]>(
    `select cast(message_id as text), queue_id, source from (${pages.join(' union all ')}) d ${orderBy('d.message_id')}`,
    { ...filter, limit: limit + 1, afterMessage: after?.message, afterQueue: after?.queue },
  );
  // Each row is read by itself, so that payloads past the page's end are never read.
  const rows: Listed[] = [];
  let room = PAGE_BYTES;
  for (const [message, queue, source] of found) {
    if (rows.length === limit || room <= 0) return { rows, more: true };
    const [row] = db.rows<Listed>(
      `select @message as message, d.queue_id as queue, m.topic, m.tenant, m.key, m.headers, m.data as json, m.priority_rank as rank,
         m.published_at as publishedAt, d.due_at as due, d.expires_at as expires, d.attempts, d.attempt_log as attemptLog, ${COLUMNS[source]}
       from $${source} d cross join $messages m on m.id = d.message_id where d.message_id = @message and d.queue_id = @queue`,
      { message, queue },
    );
    if (!row) continue;
    rows.push({ ...row, hadSecret: Boolean(row.hadSecret) });
    room -= row.json.length + (row.headers?.length ?? 0) + (row.attemptLog?.length ?? 0);
  }
  return { rows, more: false };
}

export function count(db: Session, filter: Filter, cap: number): number {
  const rows = SOURCES.map((source) => `select 1 from ${matching(source, filter)}`);
  return db.value<number>(`select count(*) from (${rows.join(' union all ')} limit @cap)`, { ...filter, cap })!;
}

export function ended(db: Session, refs: DeliveryRef[]): [DeliveryRef, Listed | null][] {
  const gone = db.rows<DeliveryRef>(
    `select value->>'message' as message, value->>'queue' as queue from json_each(?) where not exists (
       select 1 from $deliveries where message_id = cast(value->>'message' as integer) and queue_id = value->>'queue' and +stage <> ${ERASED})
     limit ${ENDED_BATCH}`,
    JSON.stringify(refs),
  );
  return gone.map((ref) => [ref, list(db, ref, { limit: 1, after: null, newestFirst: false }).rows[0] ?? null]);
}

export function messages(
  db: Session,
  filter: MessageFilter,
  { newestFirst, limit }: Omit<Page, 'after'>,
): ListedPage<ListedMessage> {
  const by = (['key', 'tenant'] as const).find((field) => filter[field] !== undefined && filter.message === undefined);
  const index = by ? `indexed by $messages_by_${by}` : filter.unrouted ? 'indexed by $messages_unrouted' : '';
  const found = db.tuples<[string]>(
    `select cast(id as text) from $messages m ${index} where ${messageConditions(filter, SQLITE, `queue_ids = '[]'`)}
     order by m.id ${newestFirst ? 'desc' : 'asc'} limit @limit`,
    { ...filter, limit: limit + 1 },
  );
  const rows: ListedMessage[] = [];
  let room = PAGE_BYTES;
  for (const [message] of found) {
    if (rows.length === limit || room <= 0) return { rows, more: true };
    const row = db.rows<ListedMessage & { queueIds: string }>(
      `select @message as message, topic, tenant, key, headers, data as json, priority_rank as rank, published_at as publishedAt,
         due_at as due, queue_ids as queueIds, replaces from $messages where id = @message`,
      { message },
    )[0]!;
    rows.push({ ...row, queues: JSON.parse(row.queueIds), replaces: Boolean(row.replaces) });
    room -= row.json.length + (row.headers?.length ?? 0);
  }
  return { rows, more: false };
}

export function extent(db: Session): { now: number; first: string; last: string } {
  const id = (which: string): string => db.value(`select cast((select ${which}(id) from $messages) as text)`) ?? '0';
  return { now: db.now(), first: id('min'), last: id('max') };
}
