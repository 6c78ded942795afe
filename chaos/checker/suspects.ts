import type { Evidence } from '../evidence.js';
import { faultDuring } from './duplicates.js';
import { type Delivery, isFinal, isRetry } from './history.js';

/** Two lost leases make a delivery a suspect, and three more convict it. */
const LOSSES = 5;

/** Deliveries that faults cut short so often in a row that Postrider took them for killers, and said so. */
export function convicted(deliveries: Delivery[], { journals, faults }: Evidence): Set<Delivery> {
  const dead = new Set(
    Object.values(journals).flatMap((lines) => lines.flatMap((line) => (line.is === 'dead' ? line.id : []))),
  );
  return new Set(
    deliveries.filter(({ attempts }) => {
      const last = attempts.slice(-LOSSES);
      if (last.length < LOSSES || !dead.has(last[0]!.id) || attempts.some(isFinal)) return false;
      return last.every((attempt, n) => {
        const next = last[n + 1];
        return (
          !(next && isRetry(attempt, next)) && faultDuring(attempt, next?.start ?? Number.POSITIVE_INFINITY, faults)
        );
      });
    }),
  );
}
