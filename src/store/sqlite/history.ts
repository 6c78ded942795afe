import {
  type HistoryStore,
  type IdSpan,
  PRUNED_AT_ONCE,
  type Sum,
  type SumFilter,
  type Uncounted,
} from '../history.js';
import type { Connection } from './connection.js';
import type { Session } from './session.js';

const selected = ({ queue }: SumFilter): string =>
  queue === undefined
    ? '$queue_history where step_ms = @step and starts_at >= @since'
    : '$queue_history indexed by $queue_history_by_queue where queue_id = @queue and step_ms = @step and starts_at >= @since';

function add(db: Session, sums: Sum[], counted: IdSpan | undefined): void {
  const move = 'update $store set counted_message_id = @to where counted_message_id = @from';
  if (counted && db.run(move, counted) === 0) return;
  const upsert = db.statement(
    `insert into $queue_history (step_ms, starts_at, queue_id, metric, value) values (?, ?, ?, ?, ?)
     on conflict do update set value = value + excluded.value`,
  );
  for (const sum of sums) upsert.run(sum);
}

/** Writers take turns here, so ids commit in order. */
function uncounted(db: Session, limit: number): Uncounted {
  const [[from, to, more]] = db.tuples(
    `select cast(counted_message_id as text), cast(last as text), last < last_message_id from $store,
       (select min(last_message_id, coalesce((select min(id) from $messages where id > counted_message_id) + cast(? as integer), last_message_id))
        as last from $store)`,
    limit,
  ) as [[string, string, number]];
  const groups = db.tuples<[number, string, number]>(
    `select published_at - published_at % 60000, queue_ids, count(*) from $messages where id > ? and id <= ? group by 1, 2`,
    ...[from, to],
  );
  return {
    from,
    to,
    more: Boolean(more),
    final: true,
    groups: groups.map(([minute, queues, count]) => [minute, JSON.parse(queues), count]),
  };
}

export function sqliteHistory(connection: Connection): HistoryStore {
  const tuples = <T extends unknown[]>(sql: string, values: object): Promise<T[]> =>
    connection.read((db) => db.tuples<T>(sql, values));
  return {
    add: (sums, counted) => connection.write((db) => add(db, sums, counted)),
    uncounted: (limit) => connection.read((db) => uncounted(db, limit)),
    read: (filter) => tuples(`select step_ms, starts_at, queue_id, metric, value from ${selected(filter)}`, filter),
    shares: (filter, metric) =>
      tuples(
        `select queue_id, total(value) filter (where metric = @metric), total(value) from ${selected(filter)} group by +queue_id`,
        { ...filter, metric },
      ),
    async prune(step, before) {
      const key = 'step_ms, starts_at, queue_id, metric';
      const sql = `delete from $queue_history where (${key}) in (
        select ${key} from $queue_history where step_ms = ? and starts_at < ? limit ${PRUNED_AT_ONCE})`;
      return (await connection.write((db) => db.run(sql, step, before))) === PRUNED_AT_ONCE;
    },
  };
}
