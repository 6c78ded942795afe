import { conditions, readsMessage, type Source, statesIn } from '../conditions.js';
import type { Filter, Page } from '../reports.js';
import { fromInput, INPUT, narrowed } from './filter.js';

interface Branch {
  columns: string;
  from: string;
  where: string;
  /** Its index is on `bucket`, so its order has to start with that. */
  bucketed?: boolean;
}

/** The places where the filter's deliveries can be, each giving rows of the same shape. */
function branches(s: string, filter: Filter): Branch[] {
  const message = (source: Source, on = ''): string =>
    readsMessage(source, filter) ? `join ${s}.messages m on m.id = d.message ${on}` : '';
  const unfinished: Branch = {
    columns: `case when d.claim is null then 'waiting' else 'running' end as state, d.due, d.expires,
      null::bigint as ended_at, d.attempts, d.secret is not null as had_secret, d.trail, null as note`,
    from: `${s}.deliveries d ${message('deliveries')}`,
    where: narrowed(s, 'deliveries', filter),
  };
  const ended: Branch = {
    columns: 'd.state, d.due, d.expires, d.ended_at, d.attempts, d.had_secret, d.trail, null as note',
    from: `${s}.ended d ${message('ended')}`,
    where: narrowed(s, 'ended', filter),
  };
  const inBucket = filter.message === undefined ? '' : `and d.bucket = ${fromInput('message', 'bigint')} >> 6`;
  const clean: Branch = {
    columns: `d.state, d.due, null::bigint as expires, d.ended_at, 1 as attempts, d.had_secret,
      null as trail, d.note`,
    from: `(select r.bucket, r.queue, r.ended_at, r.had_secret, u.*, 'delivered' as state
      from ${s}.receipts r, unnest(r.messages, r.dues, r.notes) u(message, due, note)) d ${message('ended', 'and d.bucket = m.id >> 6')}`,
    where: `${conditions('ended', filter, fromInput)} ${inBucket}`,
    bucketed: true,
  };
  // With an index to find the messages by, each one's receipts are looked up, instead of every receipt being opened.
  const cleanByMessage: Branch = {
    ...clean,
    from: `${s}.messages m, lateral (
      select r.*, array_position(r.messages, m.id) as place from ${s}.receipts r
      where r.bucket = m.id >> 6 and m.id = any(r.messages) offset 0
    ) r, lateral (
      select m.id as message, r.bucket, r.queue, r.ended_at, r.had_secret, r.dues[place] as due, r.notes[place] as note, 'delivered' as state
    ) d`,
    bucketed: false,
  };
  const indexed = filter.key !== undefined || filter.tenant !== undefined;
  return [
    unfinished,
    ended,
    ...(statesIn('ended', filter).includes('delivered') ? [indexed ? cleanByMessage : clean] : []),
  ];
}

export function listSql(s: string, filter: Filter, { after, newestFirst, limit }: Page): string {
  const [direction, beyond] = newestFirst ? ['desc', '<'] : ['asc', '>'];
  const order = `d.message ${direction}, d.queue ${direction}`;
  const cursor = `(input->'after'->>'message')::bigint`;
  const pages = branches(s, filter).map(({ columns, from, where, bucketed }) => {
    const resume = `and (d.message, d.queue) ${beyond} (${cursor}, (input->'after'->>'queue')::integer)
      ${bucketed ? `and d.bucket ${beyond}= ${cursor} >> 6` : ''}`;
    return `(select d.message, d.queue, ${columns} from ${INPUT}, ${from} where ${where} ${after ? resume : ''}
      order by ${bucketed ? `d.bucket ${direction}, ` : ''}${order} limit ${limit})`;
  });
  return `select coalesce(json_agg(item), '[]') from (
    select d.message::text, d.queue, d.state, m.topic, m.tenant, m.key, m.headers, m.data as json, m.rank,
      m.published_at as "publishedAt", d.due, d.expires, d.ended_at as "endedAt", d.attempts, d.trail, d.note, d.had_secret as "hadSecret"
    from (select * from (${pages.join(' union all ')}) d order by ${order} limit ${limit}) d
    join ${s}.messages m on m.id = d.message order by ${order}) item`;
}

export function countSql(s: string, filter: Filter, cap: number): string {
  const rows = branches(s, filter).map(({ from, where }) => `select from ${INPUT}, ${from} where ${where}`);
  return `select count(*) from (${rows.join(' union all ')} limit ${cap}) counted`;
}
