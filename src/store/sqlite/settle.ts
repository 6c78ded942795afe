import type { Hold, Outcome, Row, Settled, Settlement, Snag } from '../records.js';
import { append } from './append.js';
import { VACANT } from './claim.js';
import { elect, finish, historyOnly, type Key, remove } from './finish.js';
import type { Session } from './session.js';

// The plus signs keep the planner on the primary key.
const HELD =
  'message in (select value from json_each(@messages)) and +queue = @queue and +claim = cast(@token as integer)';

/** Gives the positions of those that their claims no longer held. */
function settleClean(db: Session, clean: Row[], now: number, freed: Key[]): number[] {
  const lost: number[] = [];
  for (let start = 0, end = 0; start < clean.length; start = end) {
    const { token, queue } = clean[start]!;
    while (clean[end]?.token === token && clean[end]?.queue === queue) end++;
    const run = clean.slice(start, end);
    const values = { messages: `[${run.map(({ message }) => message)}]`, queue, token, now };
    const written = db.run(
      `insert into $ended select message, queue, 'delivered', due, null, @now, null, 1, has_secret, null, null from $deliveries where ${HELD}`,
      values,
    );
    if (written < run.length)
      lost.push(...run.flatMap((hold, n) => (cancelledFlag(db, hold) === undefined ? [start + n] : [])));
    if (run.some(({ head, secret }) => head || secret !== null)) remove(db, HELD, values, freed);
    else db.run(`delete from $deliveries where ${HELD}`, values);
  }
  return lost;
}

/** Whether a delivery has been cancelled, or nothing if the claim does not hold it. */
function cancelledFlag(db: Session, { message, queue, token }: Hold): number | undefined {
  return db.value(
    'select cancelled from $deliveries where message = ? and queue = ? and claim is ?',
    message,
    queue,
    token,
  );
}

function apply(db: Session, outcome: Outcome, now: number, freed: Key[]): Snag | undefined {
  const { message, queue, token, state, wait, attempts, trail } = outcome;
  const cancelled = cancelledFlag(db, outcome);
  if (cancelled === undefined) {
    const ours = db.value('select 1 from $ended where message = ? and queue = ? and claim = ?', message, queue, token);
    return ours ? 'completed' : 'lost';
  }
  if (cancelled && state !== 'delivered') {
    finish(db, { ...outcome, state: 'cancelled', trail: historyOnly(trail), token: null }, now, freed);
    return 'cancelled';
  }
  if (state !== 'waiting') return void finish(db, { ...outcome, token: null }, now, freed);
  db.run(
    `update $deliveries set claim = null, attempts = @attempts, started = started or trail is not @trail, trail = @trail,
       due = coalesce(@due, due), stage = @stage where message = @message and queue = @queue`,
    {
      message,
      queue,
      attempts,
      trail,
      due: wait === null ? null : now + wait,
      stage: outcome.suspect ? 3 : wait ? 0 : 1,
    },
  );
  return undefined;
}

export function settle(db: Session, { clean, notes, outcomes, letters, close, vacate }: Settlement): Settled | 'stale' {
  if (letters && db.value<number>('select version from $catalog')! > letters.version) return 'stale';
  const now = db.now();
  const freed: Key[] = [];
  const snags: Settled['snags'] = settleClean(db, clean, now, freed).map((position) => [position, 'lost']);
  const gone = new Set(snags.map(([position]) => position));
  notes?.forEach((note, n) => {
    const { message, queue } = clean[n]!;
    if (note !== null && !gone.has(n))
      db.run('update $ended set note = ? where message = ? and queue = ?', note, message, queue);
  });
  const applied = outcomes.map((outcome, n) => {
    const snag = apply(db, outcome, now, freed);
    if (snag) snags.push([clean.length + n, snag]);
    return !snag;
  });
  if (letters) append(db, { ...letters, messages: letters.messages.filter((_, n) => applied[n]) });
  if (close.length > 0) db.run('delete from $claims where token in (select value from json_each(?))', `[${close}]`);
  if (vacate.length > 0)
    db.run(`delete from $claims where token in (select value from json_each(?)) and ${VACANT}`, `[${vacate}]`);
  return { snags, ready: elect(db, freed, now) };
}

/** Ends a delivery in its handler's transaction. */
export function complete(db: Session, outcome: Outcome): boolean {
  // A write comes first, since a deferred transaction that has only read cannot wait for the lock.
  const sql = 'update $deliveries set attempts = attempts where message = ? and queue = ? and claim = ?';
  if (db.run(sql, outcome.message, outcome.queue, outcome.token) === 0) return false;
  const now = db.now();
  const freed: Key[] = [];
  finish(db, outcome, now, freed);
  elect(db, freed, now);
  return true;
}
