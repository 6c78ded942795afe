import { groupBy } from './checker/history.js';
import type { Line } from './journal.js';
import { median } from './report.js';

/** A worker's memory in one minute of its life, in bytes. */
export interface Minute {
  /** The median of the minute's readings. */
  rss: number;
  /** What a full collection near the minute's end left. */
  heap: number;
}

/** The minutes that a journal has whole readings for. */
export function minutesIn(journal: Line[]): Minute[] {
  const readings = journal.filter((line) => line.is === 'memory');
  const byMinute = groupBy(readings.entries(), ([second]) => Math.floor(second / 60));
  return [...byMinute.values()].flatMap((entries) => {
    const heap = entries.find(([, reading]) => reading.heap)?.[1].heap;
    return heap ? [{ heap, rss: median(entries.map(([, { rss }]) => rss)) }] : [];
  });
}

/** How much the last minute, and the highest, exceed the second, as fractions. */
export function growth(minutes: Minute[], measure: keyof Minute): { last: number; peak: number } {
  const [base, ...later] = minutes.slice(1).map((minute) => minute[measure]);
  return { last: later.at(-1)! / base! - 1, peak: Math.max(...later) / base! - 1 };
}
