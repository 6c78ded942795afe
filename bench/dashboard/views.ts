/// <reference lib="dom" />
// Times each view, from a fresh page load until its data is on show: tsx bench/dashboard/views.ts DATABASE
// Fill the database with fill.ts first.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { serve } from '@hono/node-server';
import { httpApi } from '../../dist/http/index.js';
import { Postrider } from '../../dist/index.js';
import { launch } from '../../test/dashboard/browser.js';

const VIEWS = [
  '',
  '?span=week',
  'queue?name=thanks',
  'search',
  'search?data=example.com',
  'search?q=order-777',
  'search?q=777',
  'search?tenant=shop-7',
  'search?queue=thanks&state=delivered',
  'message?id=700',
  'dead',
  'upcoming',
  'upcoming?span=week',
  'fairness',
  'routing?topic=order/paid',
  'tenant?name=shop-7',
  'unrouted',
  'schedules',
  'suppressions',
  'audit',
  'upcoming?span=week&queue=thanks',
  'search?tenant=nobody',
  'search?topic=no/such',
  'search?data=nowhere',
];

const post = await Postrider.open({ database: process.argv[2]! });
const server = serve({ fetch: httpApi(post, { authorize: () => ['read'] }), hostname: '127.0.0.1', port: 0 });
await once(server, 'listening');
const browser = await launch();
const page = await browser.newPage();

for (const view of VIEWS) {
  await page.goto('about:blank');
  await page.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/#/${view}`);
  const loaded = () => document.querySelector('.panel') && !document.querySelector('[aria-busy]') && performance.now();
  const took = await (await page.waitForFunction(loaded, null, { timeout: 60_000 })).jsonValue();
  const errors = await page.getByRole('alert').allTextContents();
  await page.waitForLoadState('networkidle');
  const calls = await page.evaluate<{ name: string; duration: number }[]>(
    `performance.getEntriesByType('resource').map(({ name, duration }) => ({ name, duration }))`,
  );
  const slow = calls.filter(({ duration }) => duration > 100);
  const blame = slow.map(({ name, duration }) => `${new URL(name).pathname} ${Math.round(duration)}`).join(', ');
  console.log(`${(view || 'overview').padEnd(38)} ${Number(took).toFixed().padStart(6)} ms   ${blame}`, ...errors);
}
await browser.close();
server.close();
await post.close();
