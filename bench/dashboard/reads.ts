// Times each request that the dashboard's views make, with no browser: tsx bench/dashboard/reads.ts DATABASE
// Fill the database with fill.ts first.
import { httpApi } from '../../dist/http/index.js';
import { Postrider } from '../../dist/index.js';

const READS = [
  'queues?removed=true',
  'statistics/findings',
  'statistics/history',
  'statistics/history?span=7d&queue=thanks',
  'statistics/backlogs',
  'statistics/upcoming?span=7d&step=6h&queues=8',
  'statistics/tenants/shop-7',
  'dead-letters?ids=false',
  'dead-letters?tenant=shop-0',
  'deliveries?order=newest',
  'deliveries?state=waiting',
  'deliveries?key=order-777',
  'deliveries?tenant=shop-7&order=newest',
  'deliveries?queue=partner:7&order=newest',
  'deliveries?queue=thanks&errorGroup=Answered 503',
  'deliveries?error=no such error',
  'deliveries?contains=nobody@example.com&order=newest',
  'deliveries?topic=no/such',
  'deliveries/count?tenant=shop-7',
  'messages?unrouted=true',
  'messages?contains=nobody@example.com',
  'routing?topic=order/paid',
  'audit',
  '../metrics',
];

const post = await Postrider.open({ database: process.argv[2]! });
const api = httpApi(post, { authorize: () => ['read'] });
for (const read of READS) {
  const times: number[] = [];
  for (const _ of [1, 2]) {
    const since = performance.now();
    const response = await api(new Request(`http://localhost/v1/${read}`));
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    times.push(performance.now() - since);
  }
  console.log(read.padEnd(54), ...times.map((time) => `${time.toFixed().padStart(6)} ms`));
}
api.close();
await post.close();
