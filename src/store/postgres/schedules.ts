import {
  SCHEDULE_BYTES,
  SCHEDULE_COLUMNS,
  type ScheduleStore,
  type StoredSchedule,
  scheduleSelection,
} from '../schedules.js';
import { Contended } from '../store.js';
import { type Connections, WRITE } from './connections.js';
import type { StoreContext } from './context.js';
import { encodePublication } from './encoding.js';
import { INPUT } from './filter.js';

/** A slot's message can cancel deliveries that somebody's transaction has locked. The next poll tries again. */
const LOCK_WAIT = 100;

export function postgresSchedules(calls: Connections, workers: Connections, context: StoreContext): ScheduleStore {
  const { s, f } = context;
  return {
    async list(query) {
      const { order, limit } = query;
      const sql = `with page as (
          select *, row_number() over earlier <= ${limit}
            and sum(octet_length(data)) over earlier - octet_length(data) < ${SCHEDULE_BYTES} as fits
          from (select schedules.* from ${INPUT}, ${s}.schedules
            ${scheduleSelection(query, (field) => `input->>'${field}'`)} limit ${limit + 1}) found
          window earlier as (order by ${order} rows unbounded preceding))
        select json_build_object('more', exists (select from page where not fits),
          'rows', array(select to_json(item) from (select ${SCHEDULE_COLUMNS} from page where fits order by ${order}) item))`;
      return JSON.parse(await calls.read(sql, JSON.stringify(query)));
    },

    async publishDue(plan) {
      const envelope = { store: context.id, now: context.now(), lockTimeout: LOCK_WAIT, notification: null };
      try {
        return await workers.transaction(async (run) => {
          const locked = await run(`select ${f}lock_due_schedules($1)`, JSON.stringify({ now: envelope.now }));
          const { due, now }: { due: StoredSchedule[]; now: number } = JSON.parse(locked);
          if (due.length === 0) return undefined;
          const planned = plan(due, now);
          const stored = await run(`select ${f}append($1)`, encodePublication(planned.publication, envelope));
          if (stored === 'stale') return stored;
          await run(`select ${f}move_schedules($1)`, JSON.stringify(planned.moves));
          return planned;
        }, WRITE);
      } catch (error) {
        if (error instanceof Contended) return undefined;
        throw error;
      }
    },
  };
}
