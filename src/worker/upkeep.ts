import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { recover } from '../delivering/recovery.js';
import type { Crew } from './crew.js';
import { reportOf, type WorkerReport } from './report.js';

const REPORT_EVERY = 5000;
const PRUNE_EVERY = 30_000;

/** A piece of background work that runs one at a time, and whose failure is reported and survived. */
class Chore {
  running: Promise<void> | undefined;
  readonly #run: () => Promise<void>;

  constructor(crew: Crew, failure: string, work: () => Promise<void>) {
    this.#run = () => work().catch((error) => void (crew.stopping || crew.engine.events.trouble(failure, error)));
  }

  start(): void {
    this.running ??= this.#run().finally(() => {
      this.running = undefined;
    });
  }
}

/** What every worker does for the whole store, in small conditional batches, so that none has to lead. */
export class Upkeep {
  /** Counts deliveries that it has expired or recovered. */
  progress = 0;
  readonly #crew: Crew;
  readonly #identity = { id: randomUUID(), host: hostname(), pid: process.pid };
  readonly #recovery: Chore;
  readonly #pruning: Chore;
  readonly #reporting: Chore;
  #pruneAt = Number.NEGATIVE_INFINITY;
  #reportAt = 0;

  constructor(crew: Crew) {
    this.#crew = crew;
    this.#recovery = new Chore(crew, 'Overdue deliveries could not be dealt with', () => this.#recover());
    this.#pruning = new Chore(crew, 'History could not be pruned', () => this.#prune());
    this.#reporting = new Chore(crew, 'The worker could not report itself alive', () => this.#report());
  }

  get busy(): boolean {
    return (this.#recovery.running ?? this.#pruning.running ?? this.#reporting.running) !== undefined;
  }

  /** Starts whatever is due. Each poll calls it. */
  tend(overdue: boolean): void {
    const { recorder, engine } = this.#crew;
    // After an outage of the database, outcomes that we still hold go first, and spare their deliveries a second run.
    if (overdue && recorder.failingSince === undefined) this.#recovery.start();
    if (engine.clock.elapsed() >= this.#pruneAt) this.#pruning.start();
    if (performance.now() >= this.#reportAt) this.report();
  }

  report(): void {
    this.#reportAt = 0;
    if (!this.#crew.once && !this.#crew.stopping) this.#reporting.start();
  }

  async signOff(): Promise<void> {
    await this.#reporting.running;
    if (!this.#crew.once) await this.#crew.engine.store.work.report(this.#identity.id, null, []).catch(() => {});
  }

  async #report(): Promise<void> {
    while (this.#reportAt === 0 || performance.now() >= this.#reportAt) {
      this.#reportAt = performance.now() + REPORT_EVERY;
      const outlets = [...this.#crew.outlets.byId.values()];
      const breakers = outlets.filter(({ outages }) => outages.breaker).map(({ queue }) => queue.id);
      const report: WorkerReport = { ...this.#identity, ...reportOf(this.#crew) };
      await this.#crew.engine.store.work.report(report.id, JSON.stringify(report), breakers);
    }
  }

  async #recover(): Promise<void> {
    for (let more = true; more && !this.#crew.stopping; await sleep(0)) {
      const applied = await recover(this.#crew.engine, this.#crew.now());
      this.progress += applied;
      more = applied > 0;
    }
  }

  async #prune(): Promise<void> {
    const { store, catalog, clock, keep } = this.#crew.engine;
    this.#pruneAt = clock.elapsed() + Math.min(PRUNE_EVERY, Math.max(keep / 2, 1000));
    // A publish that was still open when its queue was removed leaves deliveries that nothing would end.
    const removed = catalog.removed().map(({ id }) => id);
    const tallies = removed.length > 0 ? await store.admin.tally(removed, 1) : [];
    for (const { queue, waiting } of tallies) {
      if (waiting > 0) await catalog.refresh();
      if (waiting > 0 && catalog.byId(queue)?.stored.removed) await store.cancel({ queue });
    }
    // Resting for half as long as each batch took leaves the database to deliveries.
    for (
      let since = performance.now();
      !this.#crew.stopping && (await store.work.prune(keep));
      since = performance.now()
    ) {
      await sleep((performance.now() - since) / 2);
    }
  }
}
