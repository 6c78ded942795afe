import { type Announcement, END_STATES, type EndState, type LaneRef } from '../records.js';
import { append } from './append.js';
import { readCatalog } from './catalog.js';
import type { Change } from './change.js';
import { electDigest, electInOrder, type Gathering, type Key, lanesOf, OF_KEY, openDigest } from './keys.js';

/** Cancels all but the latest of a key's waiting deliveries, and brings that one forward to honour `maxWait`. */
function debounce(change: Change, key: Key, { wait, maxWait }: Gathering): void {
  const { db, now } = change;
  const unclaimed = `from $deliveries d indexed by $by_key where ${OF_KEY} and claim_token is null`;
  const arrived = '(holds_key or due_at <= ?)';
  const values = [...key, now + wait!];
  // An earlier delivery can fall due after the latest, if it was rescheduled or the queue's wait has been shortened.
  const waiting = db.tuples<[id: string, firstDue: number]>(
    `select cast(message_id as text), coalesce(first_due_at, due_at) ${unclaimed} and (${arrived}
       or message_id < (select max(message_id) ${unclaimed} and ${arrived})
         and (select m.due_at from $messages m where m.id = d.message_id) <= ?)
     order by d.message_id`,
    ...[...values, ...values, now],
  );
  const [latest] = waiting.at(-1) ?? [];
  if (latest === undefined) return;
  if (waiting.length > 1) {
    const earlier = `[${waiting.slice(0, -1).map(([id]) => id)}]`;
    const [queue] = key;
    change.cancel(
      '$deliveries d where message_id in (select value from json_each(@earlier)) and +queue_id = @queue',
      {
        earlier,
        queue,
      },
      { byMessage: latest },
    );
    const firstDue = waiting.reduce((first, [, due]) => Math.min(first, due), Number.POSITIVE_INFINITY);
    db.run(
      'update $deliveries set first_due_at = ?, due_at = min(due_at, coalesce(?, due_at)) where message_id = ? and queue_id = ?',
      ...[firstDue, maxWait === null ? null : firstDue + maxWait - wait!, latest, queue],
    );
  }
  db.run(
    `update $ended_deliveries indexed by $ended_supersedable set superseded = 1
     where state = 'dead' and not superseded and ${OF_KEY} and message_id < ?`,
    ...[...key, latest],
  );
}

/** Chooses which delivery of each key may run, and gives the keys for which one became ready. */
function elect(change: Change, keys: Key[]): Key[] {
  const { db, now } = change;
  const queues = new Map<number, Gathering | undefined>();
  const sql =
    'select gather, gather_wait_ms as wait, gather_max_wait_ms as maxWait, gather_size as size from $queues where id = ?';
  return [...new Map(keys.map((key) => [key.join('\x1f'), key])).values()].filter((key) => {
    if (!queues.has(key[0])) queues.set(key[0], db.rows<Gathering>(sql, key[0])[0]);
    const gathering = queues.get(key[0]);
    if (!gathering) return false;
    if (gathering.gather === 'digest' || openDigest(db, key)) return electDigest(db, key, gathering, now);
    if (gathering.gather === 'debounce') debounce(change, key, gathering);
    return electInOrder(db, key, db.dueBy(now));
  });
}

function announceIfEnded(change: Change, group: number): void {
  const { db } = change;
  const [ended] = db.rows<Announcement & Record<EndState, number>>(
    `delete from $message_groups where id = ? and remaining = 0 returning topic, tenant, key, data as json, ${END_STATES}`,
    group,
  );
  // A group whose announcement has been erased has no topic.
  if (!ended?.topic) return;
  const headers = JSON.stringify(
    Object.fromEntries(END_STATES.map((state) => [`postrider-${state}`, String(ended[state])])),
  );
  append(change, db.options.routeAnnouncement({ ...ended, headers }, { catalog: (since) => readCatalog(db, since) }));
}

/** Does what a change has left to do, which may in turn end more deliveries. Gives the lanes that became ready. */
export function followUp(change: Change): LaneRef[] {
  let ready: Key[] = [];
  while (change.keys.length + change.groups.size > 0) {
    ready = ready.concat(elect(change, change.keys.splice(0)));
    for (const group of change.groups) {
      change.groups.delete(group);
      announceIfEnded(change, group);
    }
  }
  return lanesOf(ready);
}
