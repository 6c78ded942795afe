import { readFlags } from './flags.js';
import { compileApplication } from './fleet.js';
import { growth, minutesIn } from './memory.js';
import { count, judge } from './report.js';
import { run } from './run.js';

const USAGE = `Usage: npm run soak -- [options]

  --minutes M   of load on each store, at least 3 (default 10)
  --store S     sqlite or postgres (default: one after the other)
  --rate R      messages a second (default 500)
  --seed N      chooses the messages (default 1)`;

const MOST_GROWTH = 0.1;
const CAST = { publishers: ['p1'], workers: ['w1'], keep: '20s', workerFlags: ['--expose-gc'] };

const mebibytes = (bytes: number) => (bytes / 2 ** 20).toFixed(1).padStart(6);
const percent = (fraction: number) => `${(fraction * 100).toFixed(1)}%`;

const { stores, seed, minutes, rate } = readFlags(USAGE, { seed: 1, minutes: 10, rate: 500 });
if (minutes < 3) {
  console.error(USAGE);
  process.exit(2);
}
compileApplication();
for (const store of stores) {
  const soak = await run({ ...CAST, store, seed, rate, length: minutes * 60_000 });
  judge(`Soak on ${store}: ${minutes} min, ${rate} messages/s`, soak);
  const memory = minutesIn(soak.evidence.journals['w1.1']!);
  console.log(`  Delivered and not yet pruned: ${count(soak.kept)}`);
  for (const measure of ['rss', 'heap'] as const) {
    const { last, peak } = growth(memory, measure);
    const held = last < MOST_GROWTH;
    console.log(
      `  ${measure.padEnd(4)} in MiB, by minute:${memory.map((minute) => mebibytes(minute[measure])).join('')}`,
    );
    console.log(
      `  ${held ? 'ok    ' : 'FAILED'}  ${measure} grew ${percent(last)} after minute 2 (at most ${percent(peak)})`,
    );
    if (!held) process.exitCode = 1;
  }
}
