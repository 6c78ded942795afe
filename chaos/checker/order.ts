import type { Fault } from '../evidence.js';
import { faultDuring } from './duplicates.js';
import { type Delivery, groupBy, isFinal } from './history.js';

/** Where deliveries of one ordered key ran out of turn, or at the same time. */
export function* disorder(deliveries: Delivery[], faults: Fault[]): Generator<string> {
  const ordered = deliveries.filter(({ queue, attempts }) => queue === 'steps' && attempts.length > 0);
  for (const group of groupBy(ordered, ({ script }) => `${script.tenant} ${script.key}`).values()) {
    for (const a of group) {
      for (const b of group) {
        if (a === b) continue;
        if (precedes(a, b) && !finishedBefore(a, b)) yield `${b.name} started before ${a.name} was done`;
        else if (intrudes(b, a, faults)) yield `${b.name} started while ${a.name} was running`;
      }
    }
  }
}

/** Batches that were in flight together may come in either order. */
function precedes(a: Delivery, b: Delivery): boolean {
  const { scripts } = a.batch;
  return a.batch === b.batch
    ? scripts.indexOf(a.script) < scripts.indexOf(b.script)
    : a.batch.confirmedAt < b.batch.sentAt;
}

function finishedBefore({ attempts }: Delivery, next: Delivery): boolean {
  const { start } = next.attempts[0]!;
  return (
    attempts.some((attempt) => isFinal(attempt) && attempt.end <= start) &&
    attempts.every((attempt) => attempt.start <= start || attempt.frozenBy)
  );
}

/** An attempt that a fault has robbed of its lease no longer holds the key. */
function intrudes(intruder: Delivery, holder: Delivery, faults: Fault[]): boolean {
  return holder.attempts.some((held) =>
    intruder.attempts.some(
      ({ start, frozenBy }) =>
        held.start <= start && start < held.end && !frozenBy && !held.frozenBy && !faultDuring(held, start, faults),
    ),
  );
}
