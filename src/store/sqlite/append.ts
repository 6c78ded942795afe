import type { NewMessage, Publication, Stored } from '../records.js';
import { cancel } from './finish.js';
import type { Session } from './session.js';

/** The id of the message that already holds this one's idempotency key. Otherwise this one takes the key. */
function firstId(
  db: Session,
  { scope, window }: NonNullable<NewMessage['once']>,
  id: bigint,
  now: number,
): string | undefined {
  const first = db.value<string>(
    'select cast(message as text) from $scopes where scope = ? and expires > ?',
    scope,
    now,
  );
  if (first === undefined) db.run('insert or replace into $scopes values (?, ?, ?)', scope, id, now + window);
  return first;
}

function insert(db: Session, m: NewMessage, id: bigint, now: number): void {
  const base = m.at ?? now;
  const queues = `[${m.deliveries.map(({ queue }) => queue)}]`;
  const expires = m.life === null ? null : base + m.life;
  db.statement('insert into $messages values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)').run(
    ...[
      id,
      now,
      base + m.wait,
      expires,
      m.rank,
      m.replaces ? 1 : 0,
      queues,
      m.topic,
      m.tenant,
      m.key,
      m.headers,
      m.json,
    ],
  );
  for (const { queue, wait, life, ordered, secret } of m.deliveries) {
    // An ordered delivery starts as a timer even when it is due: promotion puts it in line.
    const stage = base + wait <= now && !ordered ? 1 : 0;
    db.statement(
      'insert into $deliveries (message, queue, tenant, key, rank, due, expires, stage, has_secret) values (?, ?, ?, ?, ?, ?, ?, ?, ?)',
    ).run(id, queue, m.tenant, m.key, m.rank, base + wait, life === null ? null : base + life, stage, secret ? 1 : 0);
    if (secret) db.shredding(() => db.run('insert into $secrets values (?, ?, ?)', id, queue, secret));
  }
}

function cancelEarlier(db: Session, m: NewMessage, id: bigint, now: number): void {
  cancel(
    db,
    `$deliveries d indexed by $by_key where key = @key and tenant = @tenant and message < @id and (
       queue in (select value from json_each(@cancels)) or (select topic from $messages where id = message) = @replaced)`,
    { key: m.key, tenant: m.tenant, id, cancels: `[${m.cancels}]`, replaced: m.replaces && m.topic },
    now,
  );
}

/** Stores messages, inside a transaction. */
export function append(db: Session, { version, messages }: Publication): Stored | 'stale' {
  // A write comes first, since a deferred transaction that has only read cannot wait for the lock.
  const last = db.value<string>(
    'update $catalog set last_message = last_message + cast(? as integer) where version <= ? returning cast(last_message as text)',
    ...[messages.length, version],
  );
  if (last === undefined) return 'stale';
  const now = db.now();
  const stored: Stored = { ids: [], duplicates: [] };
  let id = BigInt(last) - BigInt(messages.length);
  for (const message of messages) {
    id++;
    const first = message.once ? firstId(db, message.once, id, now) : undefined;
    if (first !== undefined) stored.duplicates.push(stored.ids.length);
    stored.ids.push(first ?? String(id));
    if (first !== undefined) continue;
    if (message.replaces || message.cancels.length > 0) cancelEarlier(db, message, id, now);
    insert(db, message, id, now);
  }
  return stored;
}
