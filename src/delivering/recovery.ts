import { resultOf } from '../delivering/results.js';
import { settleOnce } from '../delivering/settlement.js';
import type { Engine } from '../engine.js';

/** Gives back one batch of deliveries whose lease has lapsed, and expires those past their deadline. Counts them. */
export async function recover(engine: Engine, now: number): Promise<number> {
  const { catalog, store } = engine;
  const rows = await store.work.overdue();
  await catalog.learnQueuesOf(rows);
  const results = rows
    .filter(({ queue }) => catalog.byId(queue))
    .map((row) => resultOf(catalog.byId(row.queue)!, row, { kind: row.token === null ? 'expired' : 'lost' }, { now }));
  return (await settleOnce(engine, results)).filter((snag) => snag !== 'busy').length;
}
