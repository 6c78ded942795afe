import { setTimeout as sleep } from 'node:timers/promises';
import { Postrider } from 'postrider';
import { type Conduct, machineTime, type Span } from './fleet.js';

const ignore = () => {};
const logger = { info: ignore, warn: ignore, error: console.error };
const post = await Postrider.open({ database: process.argv[2]!, logger });
const spans: Span[] = [];

/** The same in every process and every run, and spread evenly over 0 to 1. */
function chance(data: number, attempt: number): number {
  return Math.abs(Math.sin(data * 127.1 + attempt * 311.7) * 43_758.5453) % 1;
}

post.work({
  async '*'({ queue, data, tenant, key, attempt, settings = {} }) {
    const start = machineTime();
    const { duration = 0, failures = 0, failOnce }: Conduct = settings;
    const failed = chance(Number(data), attempt) < failures || (data === failOnce && attempt === 1);
    if (duration > 0) await sleep(duration * (0.5 + Math.random()));
    spans.push({ queue, data: Number(data), tenant, key, failed, start, end: machineTime() });
    if (failed) throw new Error('A planned failure');
  },
});

setInterval(() => spans.length > 0 && process.connected && process.send!(spans.splice(0)), 50);
process.on('disconnect', () => process.exit());
process.send!([]);
