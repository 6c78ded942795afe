import type { SuppressionRow, SuppressionStore } from '../suppressions.js';
import type { Connection } from './connection.js';

const SELECT = 'select address, tenant, reason, created_at as createdAt from $suppressions';
const ONE = 'address = @address and tenant = @tenant';

export function sqliteSuppressions(connection: Connection): SuppressionStore {
  return {
    add: (addresses, tenant, reason) =>
      connection.write((db) => {
        db.run(
          `insert into $suppressions (address, tenant, reason, created_at) select value, ?, ?, ? from json_each(?) where true
           on conflict do update set reason = excluded.reason`,
          ...[tenant, reason, db.now(), JSON.stringify(addresses)],
        );
      }),
    remove: (key) => connection.write((db) => db.run(`delete from $suppressions where ${ONE}`, key) > 0),
    find: (keys) =>
      connection.read((db) => keys.flatMap((key) => db.rows<SuppressionRow>(`${SELECT} where ${ONE}`, key))),
    list: ({ address, tenant, after, limit }) =>
      connection.read((db) =>
        db.rows<SuppressionRow>(
          `${SELECT} where (address, tenant) > (@afterAddress, @afterTenant) and (@tenant is null or tenant = @tenant)
           ${address === null ? '' : 'and address = @address'} order by address, tenant limit @limit`,
          { address, tenant, afterAddress: after.address, afterTenant: after.tenant, limit },
        ),
      ),
  };
}
