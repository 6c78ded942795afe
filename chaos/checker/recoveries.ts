import type { Fault } from '../evidence.js';
import type { Case } from './check.js';
import { harmEnds, isFatal } from './duplicates.js';
import { groupBy } from './history.js';

/** How long it took to get over one fault. */
export interface Recovery {
  took: number;
  /** Another fault was at work on the database, or on a worker involved, in that time. */
  disturbed: boolean;
}

/** The recovery times that the journals show. A fault after which there was nothing to resume gives none. */
export function recoveries({ faults, duplicates, deliveries }: Case): Record<string, Recovery[]> {
  const attempts = deliveries.flatMap((delivery) => delivery.attempts).sort((a, b) => a.start - b.start);

  const measure = (fault: Fault, from: number, until: number, involves: (worker: string) => boolean): Recovery => ({
    took: until - from,
    disturbed: faults.some(
      (other) =>
        other !== fault &&
        (other.database || other.victims.some(involves)) &&
        other.from <= until &&
        harmEnds(other) >= from,
    ),
  });

  // Work claimed before the fault can still start, so only an outcome that is stored shows that delivery has resumed.
  const resumption = (fault: Fault, involves: (worker: string) => boolean): Recovery[] => {
    const next = attempts.filter(({ worker, start }) => start > fault.until && involves(worker));
    const storedAt = next.reduce((soonest, attempt) => Math.min(soonest, attempt.storedAt), Number.POSITIVE_INFINITY);
    return Number.isFinite(storedAt) ? [measure(fault, fault.until, storedAt, involves)] : [];
  };

  const workers = new Set(attempts.map(({ worker }) => worker));
  const anyWorker = (name: string) => workers.has(name);
  const orphans = groupBy(duplicates, ({ cause }) => cause);
  return {
    'from a kill until the last of its attempts restarts': faults.filter(isFatal).flatMap((fault) => {
      const last = orphans.get(fault)?.reduce((a, b) => (b.later.start > a.later.start ? b : a));
      return last ? [measure(fault, fault.from, last.later.start, anyWorker)] : [];
    }),
    'from swallowed connections until that worker delivers': faults
      .filter(({ kind }) => kind === 'swallow')
      .flatMap((fault) => resumption(fault, (name) => fault.victims.includes(name))),
    "from the database's return until a delivery": faults
      .filter(({ database }) => database)
      .flatMap((fault) => resumption(fault, anyWorker)),
  };
}
