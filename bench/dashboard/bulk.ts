// Changes 500,000 deliveries on SQLite while another process writes, and says how long that one had to wait:
// tsx bench/dashboard/bulk.ts FILE fill|reschedule|cancel
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Postrider } from '../../dist/index.js';

const [database = '', verb] = process.argv.slice(2);
const post = await Postrider.open({ database, queues: { survey: { subscribe: 'survey' } } });

if (verb === 'fill') {
  const messages = Array.from({ length: 10_000 }, (_, data) => ({ topic: 'survey', data, delay: '1d' }));
  for (let n = 0; n < 50; n++) await post.publishMany(messages);
} else if (verb === 'write') {
  let longest = 0;
  for (process.send!('ready'); process.connected; await sleep(20)) {
    const since = performance.now();
    await post.publish('other', 1);
    longest = Math.max(longest, performance.now() - since);
  }
  console.log(`Another process's write waited ${longest.toFixed()} ms at most`);
} else {
  const writer = fork(process.argv[1]!, [database, 'write']);
  await once(writer, 'message');
  const [since, filter] = [performance.now(), { queue: 'survey' }];
  const result = await (verb === 'cancel'
    ? post.deliveries.cancel(filter)
    : post.deliveries.reschedule(filter, { delay: '2d' }));
  console.log(result, `in ${((performance.now() - since) / 1000).toFixed(1)} s`);
  writer.disconnect();
}
await post.close();
