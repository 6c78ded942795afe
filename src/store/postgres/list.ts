import { conditions, messageConditions, readsMessage, type Source, statesIn } from '../conditions.js';
import { keyHolderSql } from '../figures.js';
import { type Filter, type MessageFilter, PAGE_BYTES, type Page } from '../reports.js';
import { INPUT, narrowed, POSTGRES } from './filter.js';

interface Branch {
  columns: string;
  from: string;
  where: string;
  /** Its index is on `id_block`, so its order has to start with that. */
  byBlock?: boolean;
}

/** The places where the filter's deliveries can be, each giving rows of the same shape. */
function branches(s: string, filter: Filter): Branch[] {
  const message = (source: Source, on = ''): string =>
    readsMessage(source, filter) ? `join ${s}.messages m on m.id = d.message_id ${on}` : '';
  const unfinished: Branch = {
    columns: `case when d.claim_token is null then 'waiting' else 'running' end as state, d.due_at, d.expires_at,
      null::bigint as ended_at, d.attempts, d.secret is not null as had_secret, d.attempt_log, null as note,
      null::integer as duration`,
    from: `${s}.deliveries d ${message('deliveries')}`,
    where: narrowed(s, 'deliveries', filter),
  };
  const ended: Branch = {
    columns:
      'd.state, d.due_at, d.expires_at, d.ended_at, d.attempts, d.had_secret, d.attempt_log, null as note, null::integer as duration',
    from: `${s}.ended_deliveries d ${message('ended_deliveries')}`,
    where: narrowed(s, 'ended_deliveries', filter),
  };
  const inBlock = Object.entries({ message: '=', from: '>=', to: '<=' })
    .filter(([field]) => filter[field as keyof Filter] !== undefined)
    .map(([field, sign]) => `and d.id_block ${sign} ${POSTGRES.value(field as keyof Filter, 'bigint')} >> 6`);
  const batched: Branch = {
    columns: `d.state, d.due_at, null::bigint as expires_at, d.ended_at, 1 as attempts, d.had_secret,
      null as attempt_log, d.note, d.duration`,
    from: `(select b.id_block, b.queue_id, b.ended_at, b.had_secret, u.*, 'delivered' as state
      from ${s}.delivered_batches b, unnest(b.message_ids, b.due_times, b.notes, b.durations_ms) u(message_id, due_at, note, duration)) d
      ${message('ended_deliveries', 'and d.id_block = m.id >> 6')}`,
    where: `${conditions('ended_deliveries', filter, POSTGRES)} ${inBlock.join(' ')}`,
    byBlock: true,
  };
  // With an index to find the messages by, each one's batches are looked up, instead of every batch being opened.
  const batchedByMessage: Branch = {
    ...batched,
    from: `${s}.messages m, lateral (
      select b.*, array_position(b.message_ids, m.id) as place from ${s}.delivered_batches b
      where b.id_block = m.id >> 6 and m.id = any(b.message_ids) offset 0
    ) b, lateral (
      select m.id as message_id, b.id_block, b.queue_id, b.ended_at, b.had_secret, b.due_times[place] as due_at,
        b.notes[place] as note, b.durations_ms[place] as duration, 'delivered' as state
    ) d`,
    byBlock: false,
  };
  const indexed = (filter.key ?? filter.tenant ?? filter.messages ?? filter.dataPattern) !== undefined;
  const delivered =
    statesIn('ended_deliveries', filter).includes('delivered') && (filter.error ?? filter.errorGroup) === undefined;
  return [unfinished, ended, ...(delivered ? [indexed ? batchedByMessage : batched] : [])];
}

/** Gives a `ListedPage`. Sizes are known without reading the payloads, so those past the page's end are never read. */
export function listSql(s: string, filter: Filter, { after, newestFirst, limit }: Page): string {
  const [direction, beyond] = newestFirst ? ['desc', '<'] : ['asc', '>'];
  const order = `d.message_id ${direction}, d.queue_id ${direction}`;
  const cursor = `(input->'after'->>'message')::bigint`;
  const pages = branches(s, filter).map(({ columns, from, where, byBlock }) => {
    const resume = `and (d.message_id, d.queue_id) ${beyond} (${cursor}, (input->'after'->>'queue')::integer)
      ${byBlock ? `and d.id_block ${beyond}= ${cursor} >> 6` : ''}`;
    return `(select d.message_id, d.queue_id, ${columns} from ${INPUT}, ${from} where ${where} ${after ? resume : ''}
      order by ${byBlock ? `d.id_block ${direction}, ` : ''}${order} limit ${limit + 1})`;
  });
  const size = 'octet_length(m.data) + coalesce(octet_length(m.headers), 0) + coalesce(octet_length(d.attempt_log), 0)';
  return `with found as (
      select d.*, row_number() over page <= ${limit} and sum(${size}) over page - (${size}) < ${PAGE_BYTES} as fits
      from (select * from (${pages.join(' union all ')}) d order by ${order} limit ${limit + 1}) d
      join ${s}.messages m on m.id = d.message_id window page as (order by ${order})
    )
    select json_build_object('more', exists (select from found where not fits), 'rows', array(select to_json(item) from (
      select d.message_id::text as message, d.queue_id as queue, d.state, m.topic, m.tenant, m.key, m.headers, m.data as json,
        m.priority_rank as rank, m.published_at as "publishedAt", d.due_at as due, d.expires_at as expires, d.ended_at as "endedAt",
        d.attempts, d.attempt_log as "attemptLog", d.note, d.duration, d.had_secret as "hadSecret",
        case when d.state = 'waiting' then ${keyHolderSql(`${s}.deliveries`)} end as "keyHolder"
      from found d join ${s}.messages m on m.id = d.message_id where fits order by ${order}) item))`;
}

export function countSql(s: string, filter: Filter, cap: number): string {
  const rows = branches(s, filter).map(({ from, where }) => `select from ${INPUT}, ${from} where ${where}`);
  return `select count(*) from (${rows.join(' union all ')} limit ${cap}) counted`;
}

/** Gives a `ListedPage` of messages. */
export function messagesSql(s: string, filter: MessageFilter, { newestFirst, limit }: Omit<Page, 'after'>): string {
  const order = `id ${newestFirst ? 'desc' : 'asc'}`;
  return `with found as (
      select id, row_number() over page <= ${limit} and sum(size) over page - size < ${PAGE_BYTES} as fits from (
        select m.id, octet_length(data) + coalesce(octet_length(headers), 0) as size from ${INPUT}, ${s}.messages m
        where ${messageConditions(filter, POSTGRES, 'cardinality(queue_ids) = 0')} order by ${order} limit ${limit + 1}
      ) m window page as (order by ${order})
    )
    select json_build_object('more', exists (select from found where not fits), 'rows', array(select to_json(item) from (
      select id::text as message, topic, tenant, key, headers, data as json, priority_rank as rank, published_at as "publishedAt",
        due_at as due, queue_ids as queues, replaces
      from found join ${s}.messages m using (id) where fits order by ${order}) item))`;
}
