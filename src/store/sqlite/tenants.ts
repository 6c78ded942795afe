import type { LaneSettings } from '../claims.js';
import type { StoredTenant, TenantChange } from '../reports.js';
import type { TenantStore } from '../store.js';
import type { Connection } from './connection.js';
import type { Session } from './session.js';

const SETTINGS = ['weight', 'concurrency', 'rate', 'paused'] as const;

/** The settings of those lanes that have any. A setting for one queue wins over that for all. */
export function laneSettings(db: Session, lanes: { queue: number; tenant: string }[], now: number): LaneSettings[] {
  const any =
    'select 1 where exists (select 1 from $tenant_settings) or exists (select 1 from $lane_throttles where expires_at > ?)';
  if (lanes.length === 0 || !db.value(any, now)) return [];
  const rows = db.rows<LaneSettings>(
    `select queue, lane.tenant, coalesce(own.weight, common.weight) as weight, coalesce(own.concurrency, common.concurrency) as concurrency,
       coalesce(own.rate, common.rate) as rate, coalesce(own.paused, common.paused, 0) or throttle.expires_at is not null as held
     from (select value->>0 as queue, value->>1 as tenant from json_each(?)) lane
     left join $tenant_settings own on own.tenant = lane.tenant and own.queue_id = queue
     left join $tenant_settings common on common.tenant = lane.tenant and common.queue_id = 0
     left join $lane_throttles throttle on throttle.tenant = lane.tenant and throttle.queue_id = queue and throttle.expires_at > ?
     where coalesce(own.tenant, common.tenant, throttle.tenant) is not null`,
    ...[JSON.stringify(lanes.map(({ queue, tenant }) => [queue, tenant])), now],
  );
  return rows.map((row) => ({ ...row, held: Boolean(row.held) }));
}

/** With `rateChanged`, the waits that the tenant's old rate imposed no longer hold. */
function noteChange(db: Session, tenant: string, rateChanged: boolean): void {
  db.run('update $store set tenants_version = tenants_version + 1');
  if (rateChanged)
    db.run(
      'delete from $lane_limiters where tenant = ? and queue_id in (select queue_id from $queue_limiters)',
      tenant,
    );
}

function save(db: Session, change: TenantChange): void {
  const { tenant, queue, weight = null, concurrency = null, rate = null, paused = null } = change;
  const before =
    db.value<string>('select rate from $tenant_settings where tenant = ? and queue_id = ?', tenant, queue) ?? null;
  const changed = SETTINGS.filter((name) => name in change).map((name) => `${name} = excluded.${name}`);
  db.run(
    `insert into $tenant_settings (tenant, queue_id, ${SETTINGS}) values (?, ?, ?, ?, ?, ?)
     on conflict do update set ${['queue_id = excluded.queue_id', ...changed]}`,
    ...[tenant, queue, weight, concurrency, rate, paused === null ? null : Number(paused)],
  );
  noteChange(db, tenant, 'rate' in change && rate !== before);
}

function remove(db: Session, tenant: string, queue: number | null): boolean {
  const sql = 'delete from $tenant_settings where tenant = ? and coalesce(queue_id = ?, true) returning rate';
  const rates = db.tuples<[string | null]>(sql, tenant, queue).flat();
  if (rates.length > 0) noteChange(db, tenant, rates.some(Boolean));
  return rates.length > 0;
}

function list(db: Session, from: string, limit: number): StoredTenant[] {
  const rows = db.rows<StoredTenant>(
    `select tenant, queue_id as queue, ${SETTINGS} from $tenant_settings
     where tenant in (select distinct tenant from $tenant_settings where tenant >= ? order by 1 limit ?) order by 1, 2`,
    ...[from, limit],
  );
  return rows.map((row) => ({ ...row, paused: row.paused === null ? null : Boolean(row.paused) }));
}

export function sqliteTenants(connection: Connection): TenantStore {
  return {
    save: (change) => connection.write((db) => save(db, change)),
    remove: (tenant, queue) => connection.write((db) => remove(db, tenant, queue)),
    list: (from, limit) => connection.read((db) => list(db, from, limit)),
  };
}
