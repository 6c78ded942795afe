import {
  REDEFINE_SCHEDULE,
  SCHEDULE_BATCH,
  SCHEDULE_BYTES,
  SCHEDULE_COLUMNS,
  type SchedulePage,
  type ScheduleStore,
  type StoredSchedule,
  scheduleSelection,
} from '../schedules.js';
import type { Connection } from './connection.js';
import type { Session } from './session.js';
import { publish } from './writes.js';

/** Gives the schedule's next slot. */
export function saveSchedule(db: Session, schedule: StoredSchedule): number {
  return db.value<number>(
    `insert into $schedules as known (name, next_at, cron, time_zone, topic, tenant, key, data)
     values (@name, @nextAt, @cron, @timeZone, @topic, @tenant, @key, @json) ${REDEFINE_SCHEDULE} returning next_at`,
    schedule,
  )!;
}

export function removeSchedule(db: Session, name: string): string | null {
  return db.value<string>('delete from $schedules where name = ? returning tenant', name) ?? null;
}

function readPage(db: Session, selection: string, values: object, limit: number): SchedulePage {
  const rows: StoredSchedule[] = [];
  let room = SCHEDULE_BYTES;
  for (const row of db.statement(`select ${SCHEDULE_COLUMNS} from $schedules ${selection}`).iterate(values)) {
    if (rows.length === limit || room <= 0) return { rows, more: true };
    rows.push(row as StoredSchedule);
    room -= (row as StoredSchedule).json.length;
  }
  return { rows, more: false };
}

export function sqliteSchedules(connection: Connection): ScheduleStore {
  return {
    list(query) {
      const selection = scheduleSelection(query, (field) => `@${field}`);
      return connection.read((db) => readPage(db, selection, query, query.limit));
    },
    publishDue: (plan) =>
      connection.write((db) => {
        const now = db.now();
        const { rows } = readPage(db, 'where next_at <= @now order by next_at', { now }, SCHEDULE_BATCH);
        if (rows.length === 0) return undefined;
        const planned = plan(rows, now);
        if (publish(db, planned.publication) === 'stale') return 'stale';
        for (const [name, nextAt] of planned.moves) {
          if (nextAt === null) removeSchedule(db, name);
          else db.run('update $schedules set next_at = ? where name = ?', nextAt, name);
        }
        return planned;
      }),
  };
}
