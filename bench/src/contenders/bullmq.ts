import { type ConnectionOptions, createPostgresBackend, Queue, setDefaultBackendFactory, Worker } from 'bullmq';
import type { Client, Driver, Message, Setup } from './contender.js';

interface Settings {
  concurrency?: number;
  /** Workers in the one process, each with its own connections. */
  workers?: number;
  removeOnComplete?: boolean;
  /** The size of each PostgreSQL pool. */
  max?: number;
}

const prompt = {
  latency: { concurrency: 1 },
  tenAtOnce: { concurrency: 10, removeOnComplete: true },
  oneAtOnce: { concurrency: 1, removeOnComplete: true },
  timers: { concurrency: 4 },
  slowHandlers: { concurrency: 64 },
};

export const onPostgres: Driver = {
  settings: { throughput: { concurrency: 32, max: 10, removeOnComplete: true }, publishing: { max: 10 }, ...prompt },
  open(setup, settings: Settings) {
    setDefaultBackendFactory(createPostgresBackend);
    const connection = { connectionString: setup.database, max: settings.max, migrate: true };
    return open(setup, settings, connection as ConnectionOptions);
  },
};

export const onRedis: Driver = {
  settings: { throughput: { concurrency: 200, removeOnComplete: true }, ...prompt },
  open: (setup, settings) => open(setup, settings, { url: setup.database }),
};

export const onFlushedRedis: Driver = {
  ...onRedis,
  // More connections share each flush.
  settings: { throughput: { concurrency: 100, workers: 4, removeOnComplete: true }, ...prompt },
};

async function open(setup: Setup, settings: Settings, connection: ConnectionOptions): Promise<Client> {
  const { concurrency = 1, workers = 1, removeOnComplete = false } = settings;
  const retry = setup.retryAfter ? { attempts: 2, backoff: setup.retryAfter } : {};
  const queues = new Map<string, Queue>();
  for (const name of setup.queues) {
    const queue = new Queue(name, { connection, defaultJobOptions: { removeOnComplete, ...retry } });
    await queue.waitUntilReady();
    queues.set(name, queue);
  }
  const all = [...queues.values()];
  const job = ({ data, at }: Message) => {
    const timestamp = Date.now();
    return { name: 'job', data, opts: at && { timestamp, delay: at.getTime() - timestamp } };
  };
  return {
    publish: (queue, message) => queues.get(queue)!.add('job', message.data, job(message).opts),
    publishMany: (queue, messages) => queues.get(queue)!.addBulk(messages.map(job)),
    broadcast: ({ data }) => Promise.all(all.map((queue) => queue.add('job', data))),
    async work(handler) {
      const start = (name: string) =>
        new Worker(name, async ({ data, attemptsMade }) => handler(data, attemptsMade + 1), {
          connection,
          concurrency,
        });
      const running = setup.queues.flatMap((name) => Array.from({ length: workers }, () => start(name)));
      await Promise.all(running.map((worker) => worker.waitUntilReady()));
      return { stop: () => Promise.all(running.map((worker) => worker.close())) };
    },
    async hasUnfinished() {
      const counts = await Promise.all(all.map((queue) => queue.getJobCountByTypes('waiting', 'active', 'delayed')));
      return counts.some((count) => count > 0);
    },
    close: () => Promise.all(all.map((queue) => queue.close())),
  };
}
