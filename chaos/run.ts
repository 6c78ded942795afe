import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Postrider } from 'postrider';
import type { Evidence } from './evidence.js';
import { Seat } from './fleet.js';
import { publishInFormat1 } from './format-1.js';
import { readJournal } from './journal.js';
import { Nemesis } from './nemesis.js';
import { plan } from './plan.js';
import { PostgresSite } from './sites/postgres.js';
import type { StoreKind } from './sites/site.js';
import { leakyFiles, SqliteSite } from './sites/sqlite.js';
import { queues } from './workload.js';

// The checker searches the store for secrets, which encryption would hide. The run's processes inherit this.
process.env.POSTRIDER_SECRET_KEYS = 'none';

/** What is still undelivered this long after the last fault counts as lost. */
const LONGEST_DRAIN = 120_000;

export interface Scenario {
  store: StoreKind;
  seed: number;
  /** Milliseconds of load. */
  length: number;
  /** Messages a second that the publishers try, in all. */
  rate: number;
  /** The mean milliseconds between faults. Without it there are none, and no proxies. */
  gap?: number;
  publishers: string[];
  workers: string[];
  keep?: string;
  workerFlags?: string[];
  /** With 1, the store starts with a backlog that release 0.1.0 has published, and is migrated. */
  fromFormat?: number;
}

export const CAST = { publishers: ['p1', 'p2'], workers: ['w1', 'w2', 'w3'] };

export interface Run {
  evidence: Evidence;
  /** The journals, the logs and, on SQLite, the database. The caller removes it. */
  folder: string;
  /** Ended deliveries that had not been pruned at the end. */
  kept: number;
}

/** Runs publishers and workers under the nemesis, lets the workers finish, and gathers the evidence. */
export async function run(scenario: Scenario): Promise<Run> {
  const { store, length, gap } = scenario;
  const folder = mkdtempSync(join(tmpdir(), `postrider-chaos-${store}-`));
  const site = store === 'sqlite' ? new SqliteSite(folder) : await PostgresSite.start();
  const seats = await seatsFor(scenario, site, folder);
  const dismiss = (role: Seat['role']) => Promise.all(seats.map((seat) => seat.role === role && seat.dismiss()));
  try {
    const earlier = scenario.fromFormat === 1 && (await publishInFormat1(site.database, scenario.seed));
    await (await Postrider.open({ database: site.database, queues })).close();
    for (const seat of seats) seat.start();
    await Promise.all(seats.map(underway));
    const nemesis = new Nemesis(site, seats);
    await Promise.all([nemesis.run(gap ? plan({ ...scenario, gap }) : []), sleep(length)]);
    await dismiss('publisher');
    const kept = await drain(site.database);
    await dismiss('worker');

    const { leaks, ...tables } = await site.inspect();
    const findings = {
      faults: nemesis.faults,
      leaks: [...leaks, ...leakyFiles(folder, /\.log$/)],
      casualties: seats.flatMap(({ casualties }) => casualties),
      ...tables,
    };
    writeFileSync(join(folder, 'findings.json'), JSON.stringify(findings));
    const journals = seats.flatMap((seat) => seat.names.map((name) => [name, readJournal(seat.journalOf(name))]));
    if (earlier) journals.push(['p0.1', earlier]);
    return { evidence: { journals: Object.fromEntries(journals), ...findings }, folder, kept };
  } finally {
    await Promise.all(seats.map((seat) => seat.kill()));
    await site.close();
  }
}

async function seatsFor(scenario: Scenario, site: SqliteSite | PostgresSite, folder: string): Promise<Seat[]> {
  const { seed, rate, gap, keep, publishers, workers, workerFlags } = scenario;
  const seat = async (role: Seat['role'], label: string, flags?: string[]) => {
    const database = gap && site instanceof PostgresSite ? await site.addProxy(label) : site.database;
    return new Seat(role, label, folder, { database, seed, keep, rate: rate / publishers.length }, flags);
  };
  return Promise.all([
    ...publishers.map((label) => seat('publisher', label)),
    ...workers.map((label) => seat('worker', label, workerFlags)),
  ]);
}

/** The clock starts only when there is something to disturb, however slowly the processes start. */
async function underway(seat: Seat): Promise<void> {
  const [kind, least] = seat.role === 'worker' ? ['ready', 1] : ['answer', 4];
  const seen = () => readJournal(seat.journalOf(seat.name)).filter(({ is }) => is === kind).length;
  while (seen() < least && seat.casualties.length === 0) await sleep(100);
}

/** Postrider's own counts say only when to stop waiting. Whether all was delivered is for the checker to say. */
async function drain(database: string): Promise<number> {
  const post = await Postrider.open({ database });
  try {
    for (const deadline = Date.now() + LONGEST_DRAIN; ; await sleep(500)) {
      const counts = (await post.queues.list()).map((queue) => queue.counts);
      if (counts.some(({ waiting, running }) => waiting + running > 0) && Date.now() < deadline) continue;
      return counts.reduce((sum, { delivered }) => sum + delivered, 0);
    }
  } finally {
    await post.close();
  }
}
