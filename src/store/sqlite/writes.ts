import type { CatalogChanges, StoredQueue } from '../records.js';
import type { Cancelled, Filter } from '../reports.js';
import { matching } from './filter.js';
import { cancel } from './finish.js';
import type { Session } from './session.js';

export function readCatalog(db: Session, since: number): CatalogChanges {
  const version = db.value<number>('select version from $catalog')!;
  const sql =
    'select id, name, version, removed, paused, options, settings from $queues where version > ? order by +id';
  const queues = db.rows<StoredQueue>(sql, since);
  return { version, queues: queues.map((q) => ({ ...q, removed: Boolean(q.removed), paused: Boolean(q.paused) })) };
}

export function cancelMatching(db: Session, filter: Filter): Cancelled {
  return cancel(db, matching('deliveries', filter), filter, db.now());
}
