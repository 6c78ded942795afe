import type { Ask, Claimed, ClaimRequest, GatePass, Gauge, Hold, Renewal, Row } from '../records.js';
import { CLAIM_BYTES } from '../records.js';
import { decodeRow } from '../rows.js';
import type { Session } from './session.js';

/** A delivery `d` and its message `m` as `decodeRow` reads them. */
const RECORD = `concat(d.message, char(31), d.queue, char(31), d.due, char(31), m.published_at, char(31),
  d.tenant, char(31), d.key, char(31), m.topic, char(31),
  case when d.rank or d.attempts or d.head or d.stage <> 1 or d.has_secret or coalesce(d.expires, d.trail, m.headers) is not null
    then json_array(d.rank, d.attempts, json(iif(d.head, 'true', 'false')), json(iif(d.stage = 3, 'true', 'false')), d.expires,
      (select secret from $secrets s where s.message = d.message and s.queue = d.queue), d.trail, m.headers) end,
  char(31), m.data)`;

/** A claim that holds nothing. */
export const VACANT = 'token not in (select claim from $deliveries indexed by $running where claim is not null)';

const WITH_MESSAGE = 'left join $messages m on m.id = d.message';
const IN_LANE =
  'd.queue = @queue and d.tenant = @tenant and d.claim is null and d.rank > coalesce(@pastRank, -2147483648)';
const READY = `select ${RECORD} from $deliveries d indexed by $ready ${WITH_MESSAGE}
  where ${IN_LANE} and d.stage = 1 and d.due <= @dueBy order by d.rank, d.due, d.message limit @count`;
const SUSPECTS = `select ${RECORD} from $deliveries d indexed by $suspects ${WITH_MESSAGE}
  where ${IN_LANE} and d.stage = 3 limit @count`;

function passGate(db: Session, { queue, version, nextAt, tenants }: GatePass): boolean {
  const passed = db.run(
    `insert into $gates values (@queue, 1, @nextAt)
     on conflict do update set version = version + 1, next_at = @nextAt where version = @version`,
    { queue, version, nextAt },
  );
  if (passed)
    for (const [tenant, at] of tenants) db.run('replace into $tenant_gates values (?, ?, ?)', queue, tenant, at);
  return passed > 0;
}

/** SQLite leaves no dead index entries, so a scan always starts at the head of its lane. */
export function claim(db: Session, { asks, lease, suspects, dueBy, gate }: ClaimRequest): Claimed {
  const now = db.now();
  const versions = new Map(asks.map(({ queue, version }) => [queue, version]));
  const changed = [...versions].some(
    ([id, known]) => db.value('select version from $queues where id = ?', id) !== known,
  );
  if (changed || (gate && !passGate(db, gate))) return { now, token: '0', rows: [], result: 'refused' };

  const claimed: Claimed = { now, token: '0', rows: [], result: 'whole' };
  const byQueue = new Map<number, string[]>();
  let room = CLAIM_BYTES;
  lanes: for (const { queue, tenant, count, pastRank } of asks) {
    const records = db.statement(suspects ? SUSPECTS : READY).pluck();
    for (const record of records.iterate({ queue, tenant, count, pastRank, dueBy: dueBy ?? Number.MAX_SAFE_INTEGER })) {
      if (room <= 0) {
        claimed.result = 'partial';
        break lanes;
      }
      const row = decodeRow(record as string, null);
      room -= row.json.length;
      claimed.rows.push(row);
      if (!byQueue.get(queue)?.push(row.message)) byQueue.set(queue, [row.message]);
    }
  }
  if (claimed.rows.length === 0) return claimed;

  const token = db.value<string>('update $catalog set last_token = last_token + 1 returning cast(last_token as text)')!;
  db.run('insert into $claims values (?, ?)', token, db.realNow() + lease);
  for (const [queue, messages] of byQueue) {
    const sql = 'update $deliveries set claim = ? where message in (select value from json_each(?)) and +queue = ?';
    db.run(sql, token, `[${messages}]`, queue);
  }
  for (const row of claimed.rows) row.token = token;
  return { ...claimed, token };
}

export function gauge(db: Session, asks: Ask[], suspects: boolean): Gauge {
  const { queue } = asks[0]!;
  const [[version, nextAt] = [0, 0]] = db.tuples<[number, number]>(
    'select version, next_at from $gates where queue = ?',
    queue,
  );
  const running = 'select count(*) from $deliveries indexed by $running where claim is not null and queue = @queue';
  const stage = suspects ? '$suspects where d.stage = 3' : '$ready where d.stage = 1';
  const lanes = asks.flatMap(({ tenant, count, pastRank }) =>
    db.rows<Gauge['lanes'][number]>(
      `select (select count(*) from (select 1 from $deliveries d indexed by ${stage} and ${IN_LANE} limit @count)) as available,
         (${running} and tenant = @tenant) as running,
         coalesce((select next_at from $tenant_gates where queue = @queue and tenant = @tenant), 0) as nextAt`,
      { queue, tenant, count, pastRank },
    ),
  );
  return { now: db.now(), version, nextAt, running: db.value<number>(running, { queue })!, lanes };
}

export function renew(db: Session, tokens: string[], lease: number): Renewal {
  const list = `[${tokens}]`;
  const renewed = db.tuples<[string]>(
    'update $claims set until = ? where token in (select value from json_each(?)) and until > 0 returning cast(token as text)',
    ...[db.realNow() + lease, list],
  );
  const cancelled = db.rows<Renewal['cancelled'][number]>(
    `select cast(message as text) as message, queue from $deliveries indexed by $running
     where claim is not null and cancelled and claim in (select value from json_each(?))`,
    list,
  );
  return { renewed: renewed.flat(), cancelled };
}

export function held(db: Session, holds: Hold[]): Row[] {
  return holds.flatMap(({ message, queue, token }) => {
    const record = db.value<string>(
      `select ${RECORD} from $deliveries d ${WITH_MESSAGE} where d.message = ? and d.queue = ? and d.claim is ?`,
      ...[message, queue, token],
    );
    return record === undefined ? [] : [decodeRow(record, token)];
  });
}
