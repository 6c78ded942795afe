import { readTrail } from '../../policy/trail.js';
import type { LaneRef, Outcome } from '../records.js';
import type { Cancelled } from '../reports.js';
import type { Session } from './session.js';

/** An ordered key: its queue, tenant and key. */
export type Key = [queue: number, tenant: string, key: string];

interface Ending extends Pick<Outcome, 'message' | 'queue' | 'state' | 'attempts' | 'trail' | 'token'> {}

const OF_KEY = 'key = ? and tenant = ? and queue = ?';

/** Gives each key its head: the lowest due message, unless the present head has already started. */
export function elect(db: Session, keys: Key[], now: number): LaneRef[] {
  const lanes = new Map<string, LaneRef>();
  for (const [queue, tenant, key] of new Map(keys.map((key) => [key.join('\x1f'), key])).values()) {
    const [[head, started] = []] = db.tuples<[string, number]>(
      `select cast(message as text), claim is not null or started from $deliveries indexed by $heads
       where ${OF_KEY} and head`,
      ...[key, tenant, queue],
    );
    if (started) continue;
    const first = db.value<string>(
      `select cast(message as text) from $deliveries d indexed by $by_key
       where ${OF_KEY} and (stage = 2 or stage = 0 and due <= ?) order by d.message limit 1`,
      ...[key, tenant, queue, db.dueBy(now)],
    );
    if (first === undefined || (head !== undefined && BigInt(first) >= BigInt(head))) continue;
    if (head) db.run('update $deliveries set head = 0, stage = 2 where message = ? and queue = ?', head, queue);
    db.run('update $deliveries set head = 1, stage = 1 where message = ? and queue = ?', first, queue);
    lanes.set(`${queue} ${tenant}`, [queue, tenant]);
  }
  return [...lanes.values()];
}

/** Moves a delivery into history and erases its secret. Adds its key to `freed` if it held one. */
export function finish(db: Session, ending: Ending, now: number, freed: Key[]): void {
  const { message, queue, state, attempts, trail, token } = ending;
  db.run(
    `insert into $ended select message, queue, ?, due, expires, ?, ?, ?, has_secret, ?, null
     from $deliveries where message = ? and queue = ?`,
    ...[state, now, token, attempts, trail, message, queue],
  );
  remove(db, 'message = @message and queue = @queue', { message, queue }, freed);
}

/** Deletes deliveries with their secrets, and adds the keys that they held to `freed`. */
export function remove(db: Session, where: string, values: object, freed: Key[]): void {
  const gone = db.tuples<[string, number, number, number, string, string]>(
    `delete from $deliveries where ${where} returning cast(message as text), queue, has_secret, head, tenant, key`,
    values,
  );
  for (const [, queue, , head, tenant, key] of gone) if (head) freed.push([queue, tenant, key]);
  const secretive = gone.filter(([, , hadSecret]) => hadSecret);
  if (secretive.length === 0) return;
  db.shredding(() => {
    for (const [message, queue] of secretive)
      db.run('delete from $secrets where message = ? and queue = ?', message, queue);
  });
  db.erased = true;
}

/** A trail without the handler's progress, which may quote a secret and which nothing will resume. */
export function historyOnly(trail: string | null): string | null {
  return trail && JSON.stringify({ history: readTrail(trail).history });
}

/** Ends the selected deliveries that wait, and marks those that run. `selection` gives rows of `$deliveries d`. */
export function cancel(db: Session, selection: string, values: object, now: number): Cancelled {
  // A write comes first, since a deferred transaction that has only read cannot wait for the lock.
  const marked = db.tuples<[string, number, number, string | null, number]>(
    `update $deliveries set cancelled = 1 where (message, queue) in (select d.message, d.queue from ${selection})
     returning cast(message as text), queue, attempts, trail, claim is not null`,
    values,
  );
  const freed: Key[] = [];
  let running = 0;
  for (const [message, queue, attempts, trail, claimed] of marked) {
    if (claimed) running++;
    else
      finish(db, { message, queue, state: 'cancelled', attempts, trail: historyOnly(trail), token: null }, now, freed);
  }
  elect(db, freed, now);
  return { cancelled: marked.length - running, running };
}
