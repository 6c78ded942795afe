import type { Tally } from '../store/reports.js';
import type { AdminStore } from '../store/store.js';

const LEAST_CAP = 1000;
const ROWS_IN_ALL = 250_000;

/** How far each of this many counts may go, so that together they stay quick. */
export function capFor(counts: number): number {
  return Math.max(LEAST_CAP, Math.floor(ROWS_IN_ALL / Math.max(counts, 1)));
}

/** Counts every queue a little way, and then shares the effort among the counts that turned out large. */
export async function tally(admin: AdminStore, queues: number[]): Promise<Map<number, Tally & { cap: number }>> {
  const large = ({ waiting, delivered, dead, expired, cancelled }: Tally): number =>
    [waiting, delivered, dead, expired, cancelled].filter((count) => count >= LEAST_CAP).length;
  const glance = await admin.tally(queues, LEAST_CAP);
  const cap = capFor(glance.reduce((sum, one) => sum + large(one), 0));
  const again = cap > LEAST_CAP ? glance.filter(large).map(({ queue }) => queue) : [];
  const closer = again.length > 0 ? await admin.tally(again, cap) : [];
  return new Map([...glance, ...closer].map((one) => [one.queue, { ...one, cap }]));
}
