import type { Worker } from './answers.js';
import { sum } from './format.js';

/** What happened in a second, at the time `at`. `lateness` is the mean for a start, in milliseconds. */
export interface Beat {
  at: number;
  delivered: number;
  failed: number;
  lateness: number | null;
}

type Report = Worker & { at: number };

const KEPT = 15 * 60_000;
/** Reports are five seconds apart, so two whose times seem closer than this are the same one. */
const SAME_REPORT = 2000;

/** Turns the running totals in workers' reports into rates over time. */
export class Pulse {
  #beats: Beat[] = [];
  /** By worker: its latest report, and the one before. */
  #reports = new Map<string, [Report, Report?]>();

  /** Takes the workers as they are `now`, and gives the beats so far. */
  take(workers: Worker[], now: number): Beat[] {
    const known = this.#reports;
    this.#reports = new Map();
    for (const worker of workers) {
      const report = { ...worker, at: now - worker.age };
      const old = known.get(worker.id);
      this.#reports.set(worker.id, old && report.at - old[0].at < SAME_REPORT ? old : [report, old?.[0]]);
    }
    const pairs = [...this.#reports.values()].filter((pair): pair is [Report, Report] => pair[1] !== undefined);
    if (pairs.length === 0 && workers.length > 0) return this.#beats;

    const rate = (total: (report: Report) => number): number =>
      sum(pairs, ([last, before]) => ((total(last) - total(before)) * 1000) / (last.at - before.at));
    const starts = rate((report) => report.starts);
    const beat = {
      at: Math.max(...pairs.map(([last]) => last.at), pairs.length > 0 ? 0 : now),
      delivered: rate((report) => report.delivered),
      failed: rate((report) => report.failed + report.dead),
      lateness: starts > 0 ? rate((report) => report.lateness) / starts : null,
    };
    this.#beats = [...this.#beats.filter(({ at }) => at > now - KEPT && at < beat.at), beat];
    return this.#beats;
  }
}
