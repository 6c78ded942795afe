import type { LaneRef, Polled, Survey } from '../records.js';
import { elect, type Key } from './finish.js';
import type { Session } from './session.js';

const BATCH = 1000;
/** No tenant is this long, so all sort below it. */
const TOP = '\u{10ffff}'.repeat(63);

const DUE_TIMERS =
  'select message, queue, tenant, due from $deliveries indexed by $timers where stage = 0 and due <= @dueBy';

export function hasDueTimers(db: Session): boolean {
  return db.value(`${DUE_TIMERS} limit 1`, { dueBy: db.dueBy(db.now()) }) !== undefined;
}

/** Promotes the oldest due timers. Behind a flood it also takes the newest of other lanes, so that they stay on time. */
export function promote(db: Session): LaneRef[] {
  const now = db.now();
  const moved = db.tuples<[...Key, stage: number]>(
    `with oldest as materialized (${DUE_TIMERS} order by due limit ${BATCH}),
       newest as (${DUE_TIMERS} and (select count(*) from oldest) = ${BATCH} order by due desc limit 200)
     update $deliveries set stage = iif(key is not null and not head and (select ordered from $queues where id = queue), 2, 1)
     where (message, queue) in (
       select message, queue from (
         select * from oldest union all select * from newest where (queue, tenant) not in (select queue, tenant from oldest)))
     returning queue, tenant, key, stage`,
    { dueBy: db.dueBy(now) },
  );
  const lanes = new Map<string, LaneRef>();
  const parked: Key[] = [];
  for (const [queue, tenant, key, stage] of moved) {
    if (stage === 1) lanes.set(`${queue} ${tenant}`, [queue, tenant]);
    else parked.push([queue, tenant, key]);
  }
  return [...lanes.values(), ...elect(db, parked, now)];
}

/** Skips from lane to lane, so the cost does not depend on how much each holds. */
function survey(db: Session, { queues, cursors, page }: Survey): Polled['surveyed'] {
  const ready = 'from $deliveries indexed by $ready where stage = 1 and claim is null';
  const served = new Set(queues);
  const found: Polled['surveyed'] = [];
  const below = (queue: number): number | undefined => db.value(`select max(queue) ${ready} and queue < ?`, queue);
  for (let queue = below(2 ** 31); queue !== undefined; queue = below(queue)) {
    let tenant = cursors[queue] ?? TOP;
    for (let n = 0; n < page && served.has(queue); n++) {
      const sql = `select queue, tenant, due ${ready} and queue = ? and tenant < ? order by tenant desc limit 1`;
      const [lane] = db.tuples<Polled['surveyed'][number]>(sql, queue, tenant);
      if (!lane) break;
      found.push(lane);
      tenant = lane[1];
    }
  }
  return found;
}

/** The part of a poll that needs no write lock. */
export function look(db: Session, request: Survey | null): Omit<Polled, 'promoted'> {
  const now = db.now();
  const [[version, nextDue, nextDeadline, overdue]] = db.tuples(
    `select (select version from $catalog), (select min(due) from $deliveries indexed by $timers where stage = 0),
       (select min(expires) from $deliveries indexed by $deadlines where expires > @now),
       exists (select 1 from $claims where until < @realNow)
         or exists (select 1 from $deliveries indexed by $deadlines where expires <= @now and claim is null)`,
    { now, realNow: db.realNow() },
  ) as [[number, number | null, number | null, number]];
  const nextIn = Math.min(
    (nextDue ?? Number.POSITIVE_INFINITY) - db.dueBy(now),
    (nextDeadline ?? Number.POSITIVE_INFINITY) - now,
  );
  return {
    now,
    version,
    surveyed: request ? survey(db, request) : [],
    suspects: db.tuples<LaneRef>(
      'select queue, min(tenant) from $deliveries indexed by $suspects where stage = 3 and claim is null group by queue',
    ),
    nextIn: Number.isFinite(nextIn) ? Math.max(0, nextIn) : null,
    overdue: overdue === 1,
  };
}
