import Database from 'better-sqlite3';
import { better, defineQueue, defineWorker, JobStatus } from 'plainjob';
import type { Client, Setup } from './contender.js';

export const settings = { throughput: { synchronous: 'FULL', workers: 1, pollIntervall: 10 } };

const logger = { error: console.error, warn: console.error, info() {}, debug() {} };

export async function open({ database, queues }: Setup, tuned: typeof settings.throughput): Promise<Client> {
  const { synchronous, workers, pollIntervall } = tuned;
  const connection = new Database(database);
  const queue = defineQueue({ connection: better(connection), logger });
  // After defineQueue, which sets NORMAL.
  connection.pragma(`synchronous = ${synchronous}`);
  return {
    publish: async (type, { data }) => queue.add(type, data),
    async publishMany(type, messages) {
      const payloads = messages.map((message) => message.data);
      return queue.addMany(type, payloads);
    },
    async work(handler) {
      const define = (type: string) =>
        defineWorker(type, (job) => handler(JSON.parse(job.data)), { queue, logger, pollIntervall });
      const running = queues.flatMap((type) => Array.from({ length: workers }, () => define(type)));
      const loops = running.map((worker) => worker.start());
      return {
        stop() {
          // Its stop polls for the end of the loop; the loop itself ends with the last outcome.
          for (const worker of running) void worker.stop();
          return Promise.all(loops);
        },
      };
    },
    hasUnfinished: async () => queue.countJobs({ status: JobStatus.Done }) < queue.countJobs(),
    close: async () => queue.close(),
  };
}
