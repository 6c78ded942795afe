import type { Announcement, Publication } from './records.js';

/** What crosses the store's contract for schedules that are defined at run time. */

export interface StoredSchedule extends Announcement {
  name: string;
  cron: string;
  timeZone: string;
  /** The first slot that has not been published. */
  nextAt: number;
}

export interface ScheduleQuery {
  name?: string | undefined;
  tenant?: string | undefined;
  /** Only names that sort after this one. */
  after?: string | undefined;
  order: 'name' | 'next_at';
  limit: number;
}

/** A page of schedules, or a batch of due ones, stops once it holds this many bytes of data. */
export const SCHEDULE_BYTES = 4_000_000;
/** The most due schedules that one commit publishes. */
export const SCHEDULE_BATCH = 1000;

export interface SchedulePage {
  rows: StoredSchedule[];
  more: boolean;
}

/** What to do about some due schedules. */
export interface SlotPlan {
  publication: Publication;
  /** Each schedule's next slot. One that has none is deleted. */
  moves: [name: string, nextAt: number | null][];
}

export interface ScheduleStore {
  list(query: ScheduleQuery): Promise<SchedulePage>;
  /**
   * Locks a batch of the due schedules that nobody else holds, and stores what `plan` gives for them in one commit.
   * Gives that plan, or nothing if there is nothing that it can do now.
   */
  publishDue(plan: (due: StoredSchedule[], now: number) => SlotPlan): Promise<SlotPlan | 'stale' | undefined>;
}

/** The columns of a `StoredSchedule`, in the dialect that both stores share. */
export const SCHEDULE_COLUMNS =
  'name, cron, time_zone as "timeZone", topic, tenant, key, data as "json", next_at as "nextAt"';

/** How a definition replaces the stored one, `known`. With the same timetable it keeps its next slot, which may be due. */
export const REDEFINE_SCHEDULE = `on conflict (name) do update set
  next_at = case when known.cron = excluded.cron and known.time_zone = excluded.time_zone then known.next_at else excluded.next_at end,
  cron = excluded.cron, time_zone = excluded.time_zone, topic = excluded.topic, tenant = excluded.tenant, key = excluded.key,
  data = excluded.data`;

/** A query's conditions and order. `value` gives the SQL for one of its fields. */
export function scheduleSelection(query: ScheduleQuery, value: (field: string) => string): string {
  const conditions = [
    query.name !== undefined && `name = ${value('name')}`,
    query.tenant !== undefined && `tenant <> '' and tenant = ${value('tenant')}`,
    query.after !== undefined && `name > ${value('after')}`,
  ];
  return `where ${conditions.filter(Boolean).join(' and ') || 'true'} order by ${query.order}`;
}
