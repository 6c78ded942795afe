import { fork } from 'node:child_process';
import { once } from 'node:events';
import Database from 'better-sqlite3';
import { expect, onTestFinished } from 'vitest';
import { items, open } from '../support/post.js';
import { eventually } from './mesh.js';

const ORDERS = 600;
const retry = { attempts: 20, delay: '200ms', maxDelay: '1s' };
const QUEUES = {
  checkout: { mesh: { subscribe: 'order/placed', retry } },
  payments: { work: { subscribe: 'order/placed' }, mesh: { subscribe: 'order/paid', retry } },
  warehouse: { work: { subscribe: 'order/paid' } },
};

interface Setup {
  kind: string;
  relay: object;
  source: object;
  /** Harms the broker. Orders keep coming meanwhile. */
  strike(): Promise<unknown>;
  /** Whether the broker has nothing left to deliver. */
  drained(): Promise<boolean>;
}

/** Runs the shop as three processes with a database each, kills both relays and strikes the broker on the way. */
export async function runShop(store, { kind, relay, source, strike, drained }: Setup): Promise<void> {
  let output = '';
  const deaths: string[] = [];
  let over = false;

  async function start(service: string, file: string, dieAfter?: number) {
    const subscribe = QUEUES[service].work?.subscribe;
    const setup = { kind, service, file, relay, dieAfter, source: subscribe && { ...source, subscribe } };
    const child = fork(new URL('shop-service.ts', import.meta.url), [JSON.stringify(setup)], {
      execArgv: ['--import', 'tsx'],
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    children.push(child);
    child.stderr.on('data', (text) => {
      output += text;
    });
    child.on('exit', (_, signal) => {
      if (over) return;
      deaths.push(`${service} ${signal}`);
      if (signal) void start(service, file);
    });
    await once(child, 'message');
  }

  const children = [];
  const [checkout, payments, warehouse] = await Promise.all(
    Object.values(QUEUES).map((queues) => open(store, { queues })),
  );
  const db = new Database(warehouse.database);
  db.exec('CREATE TABLE shipments (order_id TEXT)');
  const shipments = () => db.prepare('SELECT order_id FROM shipments ORDER BY 1').pluck().all();
  onTestFinished(({ task }) => {
    over = true;
    for (const child of children) child.kill('SIGKILL');
    db.close();
    if (task.result?.state === 'fail') console.error(output);
  });
  await Promise.all([
    start('checkout', checkout.database, ORDERS / 6),
    start('payments', payments.database, ORDERS / 2),
    start('warehouse', warehouse.database),
  ]);

  const ids = Array.from({ length: ORDERS }, (_, n) => `order-${String(n).padStart(4, '0')}`);
  const place = (some: string[]) =>
    checkout.post.publishMany(
      some.map((key, n) => ({ topic: 'order/placed', data: { key }, key, tenant: `shop-${n % 5}` })),
    );
  await place(ids.slice(0, ORDERS / 2));
  await eventually(() => expect(shipments().length).toBeGreaterThan(0));
  const struck = strike();
  await place(ids.slice(ORDERS / 2));
  await struck;

  // In the order of the flow, so that no late copy can still be on its way when the shipments are counted.
  await eventually(async () => {
    expect(shipments().length).toBeGreaterThanOrEqual(ORDERS);
    for (const { post } of [checkout, payments, warehouse]) {
      expect(await drained()).toBe(true);
      expect((await items(post)).filter(({ state }) => state !== 'delivered')).toEqual([]);
    }
  }, 100_000);
  expect(shipments()).toEqual(ids);
  expect(deaths.sort()).toEqual(['checkout SIGKILL', 'payments SIGKILL']);
}
