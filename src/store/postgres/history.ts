import { type HistoryStore, PRUNED_AT_ONCE, type SumFilter } from '../history.js';
import { type Connections, WRITE } from './connections.js';
import type { StoreContext } from './context.js';
import { INPUT } from './filter.js';

/** The highest id at some moment, and the transactions that had taken ids and were still open then. */
interface Mark {
  id: string;
  open: string[];
}

export function postgresHistory(connections: Connections, { s }: StoreContext): HistoryStore {
  const read = async <T>(sql: string, input: object): Promise<T> =>
    JSON.parse(await connections.read(sql, JSON.stringify(input)));
  const selected = ({ queue }: SumFilter): string => `${INPUT}, ${s}.queue_history
    where step_ms = (input->'step')::integer and starts_at >= (input->'since')::bigint
      ${queue === undefined ? '' : `and queue_id = (input->'queue')::integer`}`;
  /** Whoever takes an id keeps a lock on the sequence until the transaction ends. */
  const publishers = `array(select virtualtransaction from pg_locks where relation = '${s}.message_ids'::regclass
    and mode = 'RowExclusiveLock' and database = (select oid from pg_database where datname = current_database()))`;
  const highestId = `select coalesce(max(id), 0)::text from ${s}.messages`;
  /** The mark whose transactions are still being waited for. */
  let pending: Mark | undefined;

  /** The id up to which no further message can commit, if that is known yet. */
  async function finalId(): Promise<string | undefined> {
    const mark = async (): Promise<Mark> =>
      JSON.parse(await connections.read(`select json_build_object('id', (${highestId}), 'open', ${publishers})`));
    const hasEnded = (earlier: Mark, later: Mark): boolean => !earlier.open.some((one) => later.open.includes(one));
    const [old, first] = [pending, await mark()];
    pending = undefined;
    if (first.open.length === 0) return first.id;
    // Most publishes have ended by the time of a second look.
    if (hasEnded(first, await mark())) return first.id;
    const oldHasEnded = old !== undefined && hasEnded(old, first);
    pending = oldHasEnded ? first : (old ?? first);
    return oldHasEnded ? old.id : undefined;
  }

  return {
    async add(sums, counted) {
      // Rows are written in order, so that two processes cannot deadlock.
      await connections.run(
        WRITE,
        `with moved as (
           update ${s}.store set counted_message_id = (input->>'to')::bigint from ${INPUT}
           where counted_message_id = (input->>'from')::bigint returning 1
         )
         insert into ${s}.queue_history as h (step_ms, starts_at, queue_id, metric, value)
         select (sum->0)::integer, (sum->1)::bigint, (sum->2)::integer, sum->>3, sum((sum->4)::float8)
         from ${INPUT}, jsonb_array_elements(input->'sums') sum where input->>'from' is null or exists (table moved)
         group by 1, 2, 3, 4 order by 1, 2, 3, 4
         on conflict (step_ms, starts_at, queue_id, metric) do update set value = h.value + excluded.value`,
        JSON.stringify({ sums, from: counted?.from, to: counted?.to }),
      );
    },
    async uncounted(limit) {
      const upTo = await finalId();
      return read(
        `with cursor as (select counted_message_id as id from ${s}.store), groups as (
           select published_at - published_at % 60000 as minute, queue_ids, count(*), max(id) as last from (
             select id, published_at, queue_ids from ${INPUT}, ${s}.messages
             where id > (table cursor) and id <= coalesce((input->>'upTo')::bigint, 9223372036854775807) order by id limit ${limit}) m
           group by 1, 2
         )
         select json_build_object('from', (table cursor)::text, 'to', coalesce(max(last), (table cursor))::text,
           'more', coalesce(sum(count), 0) = ${limit}, 'final', ${upTo !== undefined},
           'groups', coalesce(json_agg(json_build_array(minute, queue_ids, count)), '[]')) from groups`,
        { upTo },
      );
    },
    read: (filter) =>
      read(
        `select coalesce(json_agg(json_build_array(step_ms, starts_at, queue_id, metric, value)), '[]') from ${selected(filter)}`,
        filter,
      ),
    shares: (filter, metric) =>
      read(
        `select to_json(array(
           select json_build_array(queue_id, coalesce(sum(value) filter (where metric = input->>'metric'), 0), sum(value))
           from ${selected(filter)} group by queue_id))`,
        { ...filter, metric },
      ),
    async prune(step, before) {
      const sql = `with gone as (
          delete from ${s}.queue_history where ctid = any(array(
            select h.ctid from ${INPUT}, ${s}.queue_history h
            where step_ms = (input->'step')::integer and starts_at < (input->'before')::bigint
            limit ${PRUNED_AT_ONCE} for update of h skip locked)) returning 1
        ) select count(*) from gone`;
      return Number(await connections.run(WRITE, sql, JSON.stringify({ step, before }))) === PRUNED_AT_ONCE;
    },
  };
}
