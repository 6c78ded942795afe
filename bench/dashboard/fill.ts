// Writes 5 million deliveries in 1,000 queues straight into an empty database: tsx bench/dashboard/fill.ts DATABASE [SECONDS]
// Given seconds, it stops after about that long, and the next run carries on.
import Sqlite from 'better-sqlite3';
import { Postrider } from '../../dist/index.js';
import { query } from '../../test/support/postgres.js';

const MESSAGES = 1_250_000;
/** Of each message's four deliveries. The messages up to here have ended, one in a hundred of them dead. */
const LAST_ENDED = 1_000_000;
/** From there to here they are due, and the rest are timers. */
const LAST_DUE = 1_125_000;
const PIECE = 25_000;

const [database = '', seconds = Number.POSITIVE_INFINITY] = process.argv.slice(2);
const onPostgres = database.startsWith('postgres');
const queues = Object.fromEntries([
  ...['thanks', 'fulfilment'].map((name) => [name, { subscribe: 'order/paid' }]),
  ...Array.from({ length: 998 }, (_, n) => [`partner:${n}`, { subscribe: `partner/${n}` }]),
]);
await (await Postrider.open({ database, queues })).close();

const file = onPostgres ? undefined : new Sqlite(database);
const run = async (sql: string) => (file ? file.exec(sql) : query(database, sql));
const p = onPostgres ? 'postrider.' : 'postrider_';
const now = Date.now();
/** The queues of message `id`: the two large ones, and two of the rest. */
const queuesOf = (id: string): string[] => ['1', '2', `3 + ${id} % 499`, `502 + ${id} % 499`];

function messages(first: number, last: number): string {
  return `with recursive ids(n) as (select cast(${first} as bigint) union all select n + 1 from ids where n < ${last})
    insert into ${p}messages (id, published_at, due_at, priority_rank, replaces, queue_ids, topic, tenant, key, data)
    select n, ${now - MESSAGES} + n, ${now - MESSAGES} + n, 0, false, ${onPostgres ? `array[${queuesOf('n')}]` : `json_array(${queuesOf('n')})`},
      'order/paid', 'shop-' || (n % 100), 'order-' || n, '{"id":' || n || ',"email":"customer@example.com"}' from ids`;
}

function deliveries(first: number, last: number): string {
  const rows = `from ${p}messages m cross join ${p}queues q where m.id between ${first} and ${last}
    and q.id ${onPostgres ? '= any(m.queue_ids)' : `in (${queuesOf('m.id')})`}`;
  if (first > LAST_ENDED) {
    const [stage, due] = first > LAST_DUE ? [0, `${now} + (m.id - ${LAST_DUE}) * 1000`] : [1, 'due_at'];
    return `insert into ${p}deliveries (message_id, queue_id, tenant, key, priority_rank, due_at, stage${onPostgres ? ', size_bytes' : ''})
      select m.id, q.id, m.tenant, key, 0, ${due}, ${stage}${onPostgres ? ', 50' : ''} ${rows}`;
  }
  const ended = (state: string, logAndGroup: string, which: string) =>
    `insert into ${p}ended_deliveries (message_id, queue_id, state, due_at, ended_at, attempts, had_secret, attempt_log, error_group)
      select m.id, q.id, '${state}', due_at, due_at, 1, false, ${logAndGroup} ${rows} and m.id % 100 ${which}`;
  const death = `'{"history":[{"at":' || due_at || ',"outcome":"dead","error":"Answered ' || (500 + m.id % 7) || '"}]}',
    'Answered ' || (500 + m.id % 7)`;
  const batches = `insert into ${p}delivered_batches (id_block, ended_at, queue_id, had_secret, message_ids, due_times)
    select m.id >> 6, max(due_at), q.id, false, array_agg(m.id), array_agg(due_at) ${rows} and m.id % 100 > 0 group by 1, 3`;
  return `${ended('dead', death, '= 0')}; ${onPostgres ? batches : ended('delivered', 'null, null', '> 0')}`;
}

const latest = `select coalesce(max(id), 0) as id from ${p}messages`;
let done = Number(file ? file.prepare(latest).pluck().get() : (await query(database, latest))[0]!.id);
for (; done < MESSAGES && Date.now() < now + Number(seconds) * 1000; done += PIECE) {
  await run(`begin; ${messages(done + 1, done + PIECE)}; ${deliveries(done + 1, done + PIECE)}; commit`);
}
if (done === MESSAGES) {
  await run(file ? `update ${p}store set last_message_id = ${done}` : `select setval('${p}message_ids', ${done})`);
  // A week of history for all queues together and for the large ones, and the last hour for the rest.
  await run(`update ${p}store set counted_message_id = ${done};
    with recursive ago(n) as (select cast(0 as bigint) union all select n + 1 from ago where n < 1440),
      steps(ms) as (values (60000), (900000)), ids(id) as (select 0 union select id from ${p}queues),
      metrics(name) as (values ('published'), ('delivered'), ('attempts'), ('lateness'), ('duration'))
    insert into ${p}queue_history select ms, (${now} / ms - n) * ms, id, name, 100 from ago, steps, ids, metrics
    where (id < 3 or n * ms < 3600000) and not exists (select 1 from ${p}queue_history)`);
  if (onPostgres) await run('vacuum analyze');
}
file?.close();
console.log(`${(done * 4).toLocaleString('en')} deliveries`);
