import { parseArgs } from 'node:util';
import { startPostgres } from '../../test/support/postgres.js';
import { figure, table } from '../runner/report.js';
import type { Figures } from '../src/cases/case.js';
import { percentile } from '../src/load.js';
import { type Broker, jetStream, quorumQueue } from './brokers.js';
import { measureProcesses } from './processes.js';
import { measureRelay } from './relays.js';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { runs: { type: 'string', default: '3' }, scale: { type: 'string', default: '1' } },
});
const [runs, scale] = [Number(flags.runs), Number(flags.scale)];
const scaled = (amount: number) => Math.ceil(amount * scale);

async function repeat(measure: (database: () => Promise<string>) => Promise<Figures>): Promise<Figures[]> {
  const results = [];
  for (let run = 0; run < runs; run++) {
    const cluster = await startPostgres();
    results.push(await measure(() => cluster.createDatabase()).finally(() => cluster.destroy()));
  }
  return results;
}

function relayCase(name: string, start: () => Promise<Broker>, count: number) {
  return {
    title: `Relay ${figure(scaled(count))} messages of 200 bytes from PostgreSQL to ${name} on one node`,
    atLeast: 0.5,
    async measure() {
      const broker = await start();
      return repeat((database) => measureRelay(broker, scaled(count), database)).finally(() => broker.destroy());
    },
  };
}

/** `atLeast` is the target for a case's first figure. */
const cases: Record<string, { title: string; atLeast: number; measure(): Promise<Figures[]> }> = {
  nats: relayCase('a JetStream stream', jetStream, 100_000),
  amqp: relayCase('a RabbitMQ quorum queue', quorumQueue, 50_000),
  processes: {
    title: 'Deliver from one PostgreSQL queue with 20 ms handlers',
    atLeast: 3.2,
    measure: () => repeat((database) => measureProcesses(scaled(5000), database)),
  },
};

const names = positionals.length > 0 ? positionals : Object.keys(cases);
if (!names.every((name) => name in cases) || !(runs >= 1 && scale > 0)) {
  console.error(`Usage: npm run bench:mesh -- [${Object.keys(cases).join(' | ')} ...] [--runs N] [--scale X]`);
  process.exit(2);
}

for (const name of names) {
  const { title, atLeast, measure } = cases[name]!;
  const results = await measure();
  const rows = Object.keys(results[0]!).map((unit) => {
    const values = results.map((figures) => figures[unit]!);
    return [unit, percentile(values, 50), Math.min(...values), Math.max(...values)] as const;
  });
  const verdict = `Target: at least ${atLeast}, ${rows[0]![1] >= atLeast ? 'met' : 'MISSED'}.`;
  console.log(
    `### ${title}\n\n${table([['', `median of ${runs}`, 'least', 'most'], ...rows.map((row) => [...row])])}\n\n${verdict}\n`,
  );
}
