import { PgBoss, type WorkOptions } from 'pg-boss';
import type { Client, Message, Payload, Setup } from './contender.js';

type Settings = WorkOptions & { max?: number; notify?: boolean };

// Half a second is the shortest poll that it allows.
const eager = { burstWhenBatchFull: true, pollingIntervalSeconds: 0.5, notifyPollingIntervalSeconds: 0.5 };

export const settings = {
  throughput: { batchSize: 5000, localConcurrency: 2, ...eager },
  publishing: { max: 32 },
  latency: { notify: true, batchSize: 10, ...eager },
  timers: { batchSize: 100, ...eager },
  slowHandlers: { notify: true, batchSize: 2, localConcurrency: 32, localGroupConcurrency: 24, ...eager },
  groups: { notify: true, batchSize: 1, localConcurrency: 64, localGroupConcurrency: 1, ...eager },
  steady: { batchSize: 500, ...eager },
  idle: { notify: true },
} satisfies Record<string, Settings>;

const BROADCAST = 'broadcast';

export async function open({ database, queues, fanOut }: Setup, tuned: Settings): Promise<Client> {
  const { max = 10, notify = false, ...workOptions } = tuned;
  const boss = new PgBoss({ connectionString: database, max, useListenNotify: notify, schedule: false });
  boss.on('error', console.error);
  await boss.start();
  for (const queue of queues) {
    await boss.createQueue(queue, { notify });
    if (fanOut) await boss.subscribe(BROADCAST, queue);
  }
  const options = ({ at, tenant }: Message) => ({
    ...(at && { startAfter: at }),
    ...(tenant && { group: { id: tenant } }),
  });
  return {
    publish: (queue, message) => boss.send(queue, message.data, options(message)),
    publishMany(queue, messages) {
      const jobs = messages.map((message) => ({ data: message.data, ...options(message) }));
      return boss.insert(queue, jobs);
    },
    publishIn: (tx, queue, { data }) =>
      boss.send(queue, data, { db: { executeSql: (text, values) => tx.query(text, values) } }),
    broadcast: ({ data }) => boss.publish(BROADCAST, data),
    async pullOne(queue) {
      const [job] = await boss.fetch(queue);
      return boss.complete(queue, job!.id);
    },
    async work(handler) {
      for (const queue of queues) {
        await boss.work<Payload>(queue, workOptions, async (jobs) => {
          await Promise.all(jobs.map((job) => handler(job.data)));
        });
      }
      return { stop: () => Promise.all(queues.map((queue) => boss.offWork(queue, { wait: true }))) };
    },
    hasUnfinished: async () =>
      (await boss.getDb().executeSql("SELECT FROM pgboss.job WHERE state < 'completed' LIMIT 1")).rows.length > 0,
    close: () => boss.stop(),
  };
}
