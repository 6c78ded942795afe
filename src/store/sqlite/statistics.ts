import type { Backlog, Presence, Tally, Unrouted, Upcoming } from '../reports.js';
import { SILENCE } from '../reports.js';
import type { Session } from './session.js';

const READY = 'from $deliveries indexed by $ready where stage = 1 and claim is null and queue = @queue';
const UNREADY = 'from $deliveries indexed by $unready where stage <> 1 and queue = @queue';

const ended = (state: string): string =>
  `(select count(*) from (select 1 from $ended indexed by $ended_by_queue where queue = @queue and state = '${state}' limit @cap)) as ${state}`;

export function tally(db: Session, queues: number[], cap: number): Tally[] {
  const now = db.now();
  const sql = 'select value from $workers, json_each(breakers) where seen_at > ?';
  const open = new Set(db.tuples<[number]>(sql, db.realNow() - SILENCE).flat());
  return queues.map((queue) => {
    const [counts] = db.rows<Tally>(
      `select ready.count + unready.count - claimed.suspects as waiting, claimed.count as running,
         ${['delivered', 'dead', 'expired', 'cancelled'].map(ended)},
         @now - min(coalesce(ready.oldest, unready.oldest), coalesce(unready.oldest, ready.oldest)) as oldestDueAge
       from (select count(*) as count, min(due) as oldest from (select due ${READY} limit @cap)) ready,
         (select count(*) as count, min(due) filter (where due <= @now) as oldest from (select due ${UNREADY} limit @cap)) unready,
         (select count(*) as count, count(*) filter (where stage = 3) as suspects from $deliveries indexed by $running
          where claim is not null and queue = @queue) claimed`,
      { queue, cap, now },
    );
    return { ...counts!, queue, breakerOpen: open.has(queue) };
  });
}

export function backlogs(db: Session, queues: number[], cap: number, limit: number): Backlog[] {
  const sql = `select queue, tenant, count(*) as due from (
    select * from (select queue, tenant ${READY} limit @cap) union all
    select * from (select queue, tenant ${UNREADY} and stage in (0, 2) and due <= @now limit @cap))
    group by tenant order by 3 desc limit @limit`;
  const all = queues.flatMap((queue) => db.rows<Backlog>(sql, { queue, cap, limit, now: db.now() }));
  return all.sort((a, b) => b.due - a.due).slice(0, limit);
}

export function upcoming(db: Session, queues: number[], cap: number, step: number, span: number): Upcoming[] {
  const now = db.now();
  const sql = `select queue, due - due % @step as at, count(*) as count from (
    select queue, due ${UNREADY} and stage = 0 and due between @now and @now + @span order by due limit @cap) group by 2`;
  return queues.flatMap((queue) => db.rows<Upcoming>(sql, { queue, cap, step, span, now })).sort((a, b) => a.at - b.at);
}

export function unrouted(db: Session, cap: number): Unrouted[] {
  return db.rows(
    `select topic, count(*) as count from (
       select topic from $messages indexed by $messages_unrouted where queues = '[]' order by published_at desc limit ?)
     group by 1 order by 2 desc, 1 limit 100`,
    cap,
  );
}

export function workers(db: Session): Presence[] {
  const sql = `select id, @now - seen_at as age, report from $workers where seen_at > @now - ${SILENCE} order by id`;
  return db.rows(sql, { now: db.realNow() });
}
