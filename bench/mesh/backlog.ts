import { Postrider } from '../../dist/index.js';
import { query } from '../../test/support/postgres.js';
import { open } from '../src/contenders/postrider.js';
import { fill, QUEUE } from '../src/load.js';

export const openOrders = (database: string) => Postrider.open({ database, queues: { [QUEUE]: { subscribe: QUEUE } } });

/** Fills the queue, and finishes the upkeep that this leaves. */
export async function loadBacklog(database: string, count: number): Promise<void> {
  const client = await open({ database, queues: [QUEUE] });
  await fill(client, count);
  await client.close();
  await query(database, 'VACUUM ANALYZE');
  await query(database, 'CHECKPOINT');
}

/** Resolves once this process has stored `count` deliveries as delivered. */
export function delivered(post: Postrider, count: number): Promise<void> {
  let left = count;
  return new Promise((resolve) => post.on('delivered', () => --left === 0 && resolve()));
}
