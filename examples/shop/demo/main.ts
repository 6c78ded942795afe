import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { flood, signIn } from './accounts.js';
import { orders } from './orders.js';
import { MINUTE, setStage } from './stage.js';

setTimeout(() => {
  console.error('The demo did not finish within 50 seconds.');
  process.exit(1);
}, 50_000).unref();

const folder = mkdtempSync(join(tmpdir(), 'postrider-shop-'));
process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
const stage = await setStage(process.env.DATABASE_URL || join(folder, 'shop.db'));

console.log(`A shop on ${stage.db.kind}, with a card processor, a warehouse and an SMTP server on loopback.`);
console.log(`Delays are scaled down: a minute lasts ${MINUTE} ms, so 3 hours take ${(180 * MINUTE) / 1000} s.\n`);

const accounts = async () => [await signIn(stage), await flood(stage)];
const checks = (await Promise.all([orders(stage), accounts()])).flat();

console.log('\nChecked against the mail server, the warehouse and the database:');
for (const check of checks) await check();
await stage.close();
