import type { Evidence } from '../evidence.js';
import { faultDuring, harmEnds } from './duplicates.js';
import { type Delivery, isFinal, isRetry } from './history.js';

/** This many lost leases make a suspect. It may have been claimed ahead each time, and never have started. */
const LOSSES_BEFORE_TRIALS = 2;
/** A suspect has three trials, on workers that have been up for at least this long, with the default lease. */
const UPTIMES = [0, 5000, 20_000];

/** Deliveries that faults cut short so often in a row that Postrider took them for killers, and said so. */
export function convicted(deliveries: Delivery[], { journals, faults }: Evidence): Set<Delivery> {
  const dead = new Set(
    Object.values(journals).flatMap((lines) => lines.flatMap((line) => (line.is === 'dead' ? line.id : []))),
  );
  const readyAt = (worker: string): number => journals[worker]!.find(({ is }) => is === 'ready')?.at ?? 0;
  return new Set(
    deliveries.filter(({ attempts, batch }) => {
      const trials = attempts.slice(-UPTIMES.length);
      if (trials.length < UPTIMES.length || !dead.has(trials[0]!.id) || attempts.some(isFinal)) return false;
      const earlier = faults.filter((fault) => harmEnds(fault) >= batch.sentAt && fault.from < trials[0]!.start);
      return (
        earlier.length >= LOSSES_BEFORE_TRIALS &&
        trials.every((trial, n) => {
          const next = trials[n + 1];
          return (
            trial.start - readyAt(trial.worker) >= UPTIMES[n]! &&
            !(next && isRetry(trial, next)) &&
            faultDuring(trial, next?.start ?? Number.POSITIVE_INFINITY, faults)
          );
        })
      );
    }),
  );
}
