import type { Source } from '../conditions.js';
import type { Filter, Listed, Page } from '../reports.js';
import { matching, startsAtMessages } from './filter.js';
import type { Session } from './session.js';

const COLUMNS: Record<Source, string> = {
  deliveries: `iif(d.claim is null, 'waiting', 'running') as state, null as ended_at, d.has_secret as had_secret, null as note`,
  ended: 'd.state, d.ended_at, d.had_secret, d.note',
};
const SOURCES: Source[] = ['deliveries', 'ended'];

export function list(db: Session, filter: Filter, { after, newestFirst, limit }: Page): Listed[] {
  const [direction, beyond] = newestFirst ? ['desc', '<'] : ['asc', '>'];
  const orderBy = (id: string): string => `order by ${id} ${direction}, d.queue ${direction} limit @limit`;
  const order = orderBy('d.message');
  const pages = SOURCES.map((source) => {
    const id = startsAtMessages(source, filter) ? 'm.id' : 'd.message';
    const resume = after ? `and (${id}, d.queue) ${beyond} (@afterMessage, @afterQueue)` : '';
    return `select * from (select d.message, d.queue, d.due, d.expires, d.attempts, d.trail, ${COLUMNS[source]}
      from ${matching(source, filter)} ${resume} ${orderBy(id)})`;
  });
  const rows = db.rows<Listed>(
    `select cast(d.message as text) as message, d.queue, d.state, m.topic, m.tenant, m.key, m.headers, m.data as json, m.rank,
       m.published_at as publishedAt, d.due, d.expires, d.ended_at as endedAt, d.attempts, d.trail, d.note, d.had_secret as hadSecret
     from (select * from (${pages.join(' union all ')}) d ${order}) d cross join $messages m on m.id = d.message ${order}`,
    { ...filter, limit, afterMessage: after?.message, afterQueue: after?.queue },
  );
  return rows.map((row) => ({ ...row, hadSecret: Boolean(row.hadSecret) }));
}

export function count(db: Session, filter: Filter, cap: number): number {
  const rows = SOURCES.map((source) => `select 1 from ${matching(source, filter)}`);
  return db.value<number>(`select count(*) from (${rows.join(' union all ')} limit @cap)`, { ...filter, cap })!;
}
