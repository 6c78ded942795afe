import Database from 'better-sqlite3';
import { better, defineQueue, defineWorker, JobStatus } from 'plainjob';
import type { Client, Driver, Setup } from './contender.js';

/** Its own choice, which can lose commits when the power fails. */
export const normal: Driver = { settings: { throughput: { synchronous: 'NORMAL' } }, open };

/** As durable as Postrider. */
export const full: Driver = { settings: { throughput: { synchronous: 'FULL' } }, open };

const logger = { error: console.error, warn: console.error, info() {}, debug() {} };

async function open({ database, queues }: Setup, { synchronous }: { synchronous: string }): Promise<Client> {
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
      const define = (type: string) => defineWorker(type, (job) => handler(JSON.parse(job.data)), { queue, logger });
      const running = queues.map(define);
      const loops = running.map((worker) => worker.start());
      return {
        stop() {
          // Its stop does not wait for a running job; the loop ends with the last outcome.
          for (const worker of running) void worker.stop();
          return Promise.all(loops);
        },
      };
    },
    hasUnfinished: async () => queue.countJobs({ status: JobStatus.Done }) < queue.countJobs(),
    close: async () => queue.close(),
  };
}
