import { DIRECT_HEADER, type QueueWrite } from '../records.js';
import type { Filter, Kept, Replay } from '../reports.js';
import type { AdminStore } from '../store.js';
import type { Connection } from './connection.js';
import { matching } from './filter.js';
import { elect, type Key } from './finish.js';
import { count, list } from './list.js';
import type { Session } from './session.js';
import { backlogs, tally, unrouted, upcoming, workers } from './statistics.js';

function saveQueues(db: Session, version: number, queues: QueueWrite[]): boolean {
  if (db.run('update $catalog set version = version + 1 where version = ?', version) === 0) return false;
  for (const { name, removed, paused, ordered, options, settings, rerated, reordered } of queues) {
    const named = 'queue = (select id from $queues where name = ?)';
    if (reordered)
      db.run(
        `update $deliveries set stage = 0 where stage = 1 and claim is null and ${named} and key is not null and not head`,
        name,
      );
    if (rerated) {
      db.run(`update $gates set next_at = 0 where ${named}`, name);
      db.run(`delete from $tenant_gates where ${named}`, name);
    }
    // Settings that are replaced may hold a secret, which must leave the files.
    db.erased ||=
      db.value('select 1 from $queues where name = ? and settings != ?', name, settings ?? '') !== undefined;
    db.run(
      `insert into $queues (name, version, removed, paused, ordered, options, settings) values (?, ?, ?, ?, ?, ?, ?)
       on conflict do update set (version, removed, paused, ordered, options, settings) =
         (excluded.version, excluded.removed, excluded.paused, excluded.ordered, excluded.options, excluded.settings)`,
      ...[name, version + 1, Number(removed), Number(paused), Number(ordered), options, settings],
    );
  }
  return true;
}

function reschedule(db: Session, filter: Filter, at: number | null, wait: number): number {
  const now = db.now();
  const selected = `(message, queue) in (select d.message, d.queue from ${matching('deliveries', filter)} and d.claim is null)`;
  // A head that has not started gives up its key, since it may no longer be the first that is due.
  const sql = `update $deliveries set head = 0 where head and not started and ${selected} returning queue, tenant, key`;
  const freed = db.tuples<Key>(sql, filter);
  const changed = db.run(`update $deliveries set due = @due, stage = 0 where ${selected}`, {
    ...filter,
    due: at ?? now + wait,
  });
  elect(db, freed, now);
  return changed;
}

function redrive(db: Session, filter: Filter): number {
  const selected = `(message, queue) in (select d.message, d.queue from ${matching('ended', filter)}
    and not d.had_secret and +d.queue in (select id from $queues where not removed))`;
  db.run(
    `insert into $deliveries (message, queue, tenant, key, rank, due, expires, stage, trail)
     select message, queue, tenant, key, rank, @now, e.expires, 0, trail from $ended e cross join $messages on id = message
     where ${selected}`,
    { ...filter, now: db.now() },
  );
  return db.run(`delete from $ended where ${selected}`, filter);
}

/** Hidden now, and deleted with its message by the next pruning. */
function discard(db: Session, filter: Filter): number {
  return db.run(
    `update $ended set state = 'discarded', ended_at = 0, trail = null
     where (message, queue) in (select d.message, d.queue from ${matching('ended', filter)})`,
    filter,
  );
}

function kept(db: Session, since: number, after: string, limit: number): Kept[] {
  const rows = db.rows<Kept>(
    `select cast(id as text) as id, topic, tenant, key, replaces, instr(headers, '"${DIRECT_HEADER}":') as direct
     from $messages m where m.id > ? and published_at >= ? order by m.id limit ?`,
    ...[after, since, limit],
  );
  return rows.map((row) => ({ ...row, replaces: Boolean(row.replaces), direct: Boolean(row.direct) }));
}

function replay(db: Session, { queue, messages, delay, ttl }: Replay): number {
  const values = { queue, messages: `[${messages}]`, delay, ttl, now: db.now() };
  const missed =
    'id in (select value from json_each(@messages)) and @queue not in (select value from json_each(queues))';
  db.run(
    `insert into $deliveries (message, queue, tenant, key, rank, due, expires, stage)
     select id, @queue, tenant, key, rank, first, min(coalesce(expires, first + @ttl), coalesce(first + @ttl, expires)), 0
     from (select *, max(due + @delay, @now) as first from $messages where ${missed})`,
    values,
  );
  const added = `json_insert(queues, char(36) || '[#]', cast(@queue as integer))`;
  return db.run(`update $messages set queues = ${added} where ${missed}`, values);
}

function schedule(db: Session, name: string, spec: string, slot: number): { now: number; last: number } {
  const now = db.now();
  const last = db.value<number>(
    `insert into $schedules values (@name, @spec, @now)
     on conflict do update set last = max(last, @slot) returning last`,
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
    count: reading(count),
    tally: reading(tally),
    backlogs: reading(backlogs),
    upcoming: reading(upcoming),
    unrouted: reading(unrouted),
    workers: reading(workers),
    kept: reading(kept),
    inspect: reading((db, cap: number) => ({
      plainSecrets: db.value<number>(
        `select count(*) from (select 1 from $secrets where secret like '{%' limit ?)`,
        cap,
      )!,
      oldestSnapshotAge: null,
    })),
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
