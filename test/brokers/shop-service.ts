// One service of the shop, in a process of its own. Its argument is JSON: see `runShop`.
import Database from 'better-sqlite3';
import { batch, Postrider } from 'postrider';

const { kind, service, file, relay, source, dieAfter } = JSON.parse(process.argv[2]);
const broker = await import(`postrider/${kind}`);
process.on('disconnect', () => process.exit(1));

const db = new Database(file, { timeout: 30_000 });
const post = await Postrider.open({ database: db });

/** A handler that does its work, and completes its delivery, in one transaction. */
const atomically = (work) => (delivery) =>
  db
    .transaction(() => {
      work(delivery);
      delivery.complete(db);
    })
    .immediate();

/** Dies at the worst moment: the broker has the batch, and the store has not heard. */
function mesh() {
  const handler = broker[kind]({ ...relay, service, batch: 20, timeout: '3s' });
  let relayed = 0;
  return batch({ size: handler.size }, async (deliveries) => {
    const results = await handler.handle(deliveries);
    relayed += results.filter((result) => !result).length;
    if (relayed > dieAfter) process.kill(process.pid, 'SIGKILL');
    return results;
  });
}

const handlers = {
  checkout: () => ({ mesh: mesh() }),
  payments: () => ({
    work: atomically(({ data, key, tenant }) => post.publish('order/paid', data, { key, tenant, tx: db })),
    mesh: mesh(),
  }),
  warehouse: () => ({ work: atomically(({ key }) => db.prepare('INSERT INTO shipments VALUES (?)').run(key)) }),
};

if (source) await broker[`${kind}Source`](post, { ...source, service, timeout: '3s' });
post.work(handlers[service](), { lease: '2s' });
process.send('ready');
