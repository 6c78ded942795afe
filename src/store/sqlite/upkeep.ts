import type { Hold, Row } from '../records.js';
import { held, VACANT } from './claim.js';
import type { Session } from './session.js';

const BATCH = 1000;
const MOST_BYTES = 8_000_000;

export function overdue(db: Session): Row[] {
  db.run(`delete from $claims where until < ? and ${VACANT}`, db.realNow());
  const revoked = db.tuples<[string]>(
    `update $claims set until = 0 where token in (select token from $claims where until < ? order by random() limit 8)
     returning cast(token as text)`,
    db.realNow(),
  );
  const holds = revoked.flatMap(([token]) =>
    db.rows<Hold>(
      `select cast(message as text) as message, queue, cast(claim as text) as token from $deliveries indexed by $running
       where claim is not null and claim = ?`,
      token,
    ),
  );
  const expired = db.rows<Hold & { size: number }>(
    `select cast(message as text) as message, queue, null as token, (select octet_length(data) from $messages where id = message) as size
     from $deliveries indexed by $deadlines where expires <= ? and claim is null order by expires limit ${BATCH}`,
    db.now(),
  );
  let room = MOST_BYTES;
  for (const hold of expired) {
    if (room > 0) holds.push(hold);
    room -= hold.size;
  }
  return held(db, holds);
}

export function prune(db: Session, keep: number): boolean {
  const now = db.now();
  const cutoff = now - keep;
  const freed = [
    ...db.tuples<[string]>(
      `delete from $ended where (message, queue) in (
         select message, queue from $ended indexed by $ended_prunable where state <> 'dead' and ended_at <= ? limit ${BATCH})
       returning cast(message as text)`,
      cutoff,
    ),
    ...db.tuples<[string]>(
      `select cast(id as text) from $messages indexed by $messages_unrouted
       where queues = '[]' and published_at <= @cutoff and due <= @cutoff limit ${BATCH}`,
      { cutoff },
    ),
  ];
  db.run(
    `delete from $messages as m where id in (select value from json_each(?))
       and not exists (select 1 from $deliveries where message = m.id) and not exists (select 1 from $ended where message = m.id)`,
    `[${freed}]`,
  );
  const scopes = db.run(
    `delete from $scopes where scope in (select scope from $scopes where expires < ? limit ${BATCH})`,
    now,
  );
  db.run('delete from $tenant_gates where next_at < ?', now - 1000);
  db.run('delete from $workers where seen_at < ?', db.realNow() - 3_600_000);
  return freed.length >= BATCH || scopes === BATCH;
}

export function report(db: Session, id: string, text: string | null, breakers: number[]): void {
  if (text === null) db.run('delete from $workers where id = ?', id);
  else db.run('replace into $workers values (?, ?, ?, ?)', id, db.realNow(), `[${breakers}]`, text);
}
