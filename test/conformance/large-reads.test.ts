import { expect, test } from 'vitest';
import { root, run } from '../support/packages.js';
import { eachStore } from '../support/stores.js';

// The payloads come to more than the heap. The receipts are settled by an instance that has to read their rows.
const SCRIPT = `
import { Postrider } from 'postrider';
const queues = { job: { subscribe: 'job', deadTopic: 'dead' } };
const logger = { info() {}, warn() {}, error() {} };
const [post, other] = [await Postrider.open({ database: process.argv[1], queues, logger }), await Postrider.open({ database: process.argv[1], logger })];
for (let n = 0; n < 160; n++) await post.publish('job', 'x'.repeat(1e6), { tenant: 'a tenant with a long name ' + n, key: 'a key with a long name' });

let [listed, after] = [0, undefined];
do {
  const page = await post.deliveries.list({ limit: 1000, after });
  listed += page.items.length;
  after = page.next;
} while (after);

const receipts = [];
while (receipts.length < 160)
  receipts.push(...(await post.pull.claim('job', { limit: 1000, lease: '1h' })).map(({ receipt }) => receipt));
const extended = await other.pull.extend(receipts);
const settled = await other.pull.settle(receipts.map((receipt, n) => ({ receipt, outcome: n % 2 ? 'ack' : 'give-up' })));
console.log(JSON.stringify({ listed, extended, settled }));
await Promise.all([post.close(), other.close()]);
`;

eachStore('under a small heap', (store) => {
  test('large messages are listed, pulled, extended and settled', async () => {
    const args = ['--max-old-space-size=112', '--input-type=module', '--eval', SCRIPT, await store.database()];
    expect(JSON.parse(await run(root, process.execPath, ...args))).toEqual({
      listed: 160,
      extended: Array(160).fill('extended'),
      settled: Array(160).fill('stored'),
    });
  });
});
