import { reasonToStayDead } from '../conditions.js';
import { DIRECT_HEADER, type QueueWrite } from '../records.js';
import { DISCARDED_AT, type Filter, type KeptMessage, type Replay } from '../reports.js';
import { TIMER } from '../stages.js';
import type { AdminStore } from '../store.js';
import { saveQueues } from './catalog.js';
import type { Connection } from './connection.js';
import { matching } from './filter.js';
import type { Key } from './keys.js';
import { count, ended, list } from './list.js';
import type { Session } from './session.js';
import { backlogs, inspect, queueCounts, secretKeyIds, unrouted, upcoming, workers } from './statistics.js';
import { changing } from './writes.js';

const among = (selection: string): string =>
  `(message_id, queue_id) in (select d.message_id, d.queue_id from ${selection})`;

function reschedule(db: Session, filter: Filter, at: number | null, wait: number): number {
  const selected = among(`${matching('deliveries', filter)} and d.claim_token is null`);
  return changing(db, ({ keys, now }) => {
    // A delivery that has not started gives up its key, since it may no longer be the first that is due.
    const sql = `update $deliveries set holds_key = 0, digest_id = null
      where (holds_key and not has_started or digest_id is not null) and ${selected} returning queue_id, tenant, key`;
    for (const key of db.tuples<Key>(sql, filter)) keys.push(key);
    return db.run(`update $deliveries set due_at = @due, stage = ${TIMER} where ${selected}`, {
      ...filter,
      due: at ?? now + wait,
    });
  });
}

function redrive(db: Session, filter: Filter): Record<string, number> {
  const values = { ...filter, now: db.now() };
  const reason = reasonToStayDead('$queues', '@now');
  const matched = matching('ended_deliveries', filter);
  const counts = db.tuples<[string, number]>(
    `select coalesce(${reason}, 'redriven'), count(*) from ${matched} group by 1`,
    values,
  );
  const selected = among(`${matched} and ${reason} is null`);
  db.run(
    `insert into $deliveries (message_id, queue_id, tenant, key, priority_rank, due_at, expires_at, stage, attempt_log)
     select message_id, queue_id, message.tenant, message.key, priority_rank, @now, e.expires_at, ${TIMER}, attempt_log
     from $ended_deliveries e cross join $messages message on id = message_id where ${selected}`,
    values,
  );
  db.run(`delete from $ended_deliveries where ${selected}`, values);
  return Object.fromEntries(counts);
}

/** The row is hidden now, and the next pruning deletes it with its message. */
function discard(db: Session, filter: Filter): number {
  return db.run(
    `update $ended_deliveries set state = 'discarded', ended_at = ${DISCARDED_AT}, attempt_log = null, tenant = null, key = null
     where ${among(matching('ended_deliveries', filter))}`,
    filter,
  );
}

function keptMessages(db: Session, since: number, after: string, limit: number): KeptMessage[] {
  const rows = db.rows<KeptMessage>(
    `select cast(id as text) as id, topic, tenant, key, replaces, instr(headers, '"${DIRECT_HEADER}":') as direct
     from $messages m where m.id > ? and published_at >= ? order by m.id limit ?`,
    ...[after, since, limit],
  );
  return rows.map((row) => ({ ...row, replaces: Boolean(row.replaces), direct: Boolean(row.direct) }));
}

function replay(db: Session, { queue, messages, delay, ttl }: Replay): number {
  const values = { queue, messages: `[${messages}]`, delay, ttl, now: db.now() };
  const missed = `id in (select value from json_each(@messages)) and @queue not in (select value from json_each(queue_ids))`;
  db.run(
    `insert into $deliveries (message_id, queue_id, tenant, key, priority_rank, due_at, expires_at, stage)
     select id, @queue, tenant, key, priority_rank, first, min(coalesce(expires_at, first + @ttl), coalesce(first + @ttl, expires_at)), ${TIMER}
     from (select *, max(due_at + @delay, @now) as first from $messages where ${missed})`,
    values,
  );
  const added = `json_insert(queue_ids, char(36) || '[#]', cast(@queue as integer))`;
  return db.run(`update $messages set queue_ids = ${added} where ${missed}`, values);
}

function schedule(db: Session, name: string, spec: string, slot: number): { now: number; last: number } {
  const now = db.now();
  const last = db.value<number>(
    `insert into $schedule_slots (name, spec, last_slot_at) values (@name, @spec, @now)
     on conflict do update set last_slot_at = max(last_slot_at, @slot) returning last_slot_at`,
    { name, spec, slot, now },
  )!;
  return { now, last };
}

export function sqliteAdmin(connection: Connection): AdminStore {
  const reading =
    <A extends unknown[], R>(work: (db: Session, ...values: A) => R) =>
    (...values: A): Promise<R> =>
      connection.read((db) => work(db, ...values));
  const writing =
    <A extends unknown[], R>(work: (db: Session, ...values: A) => R) =>
    (...values: A): Promise<R> =>
      connection.write((db) => work(db, ...values));
  return {
    list: reading(list),
    ended: reading(ended),
    count: reading(count),
    queueCounts: reading(queueCounts),
    backlogs: reading(backlogs),
    upcoming: reading(upcoming),
    unrouted: reading(unrouted),
    workers: reading(workers),
    keptMessages: reading(keptMessages),
    inspect: reading(inspect),
    secretKeyIds: reading(secretKeyIds),
    saveQueues: writing((db, version: number, queues: QueueWrite[]) =>
      db.shredding(() => saveQueues(db, version, queues)),
    ),
    reschedule: writing(reschedule),
    redrive: writing(redrive),
    discard: writing(discard),
    replay: writing(replay),
    schedule: writing(schedule),
  };
}
