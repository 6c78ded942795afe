/**
 * A delivery that keeps losing its lease may be what kills its worker, or may only have run beside the one that does,
 * or in a process that crashes whatever it runs. Suspects run in ever smaller groups until one is found out alone.
 */

/** A crash takes innocent deliveries with it, so the first loss of a lease raises no suspicion. */
export const SUSPECT_AFTER = 2;
/** A suspect that has lost this many leases is given one last trial, alone. */
export const LAST_TRIAL = 4;

const LARGEST_GROUP = 12;

/**
 * How many suspects that have lost `losses` leases one process may run together. `cleared` counts those like them that
 * it has run without dying, which is evidence that their losses had some other cause.
 */
export function groupSize(losses: number, cleared: number): number {
  if (losses >= LAST_TRIAL) return 1;
  return losses === SUSPECT_AFTER ? LARGEST_GROUP : Math.min(1 + cleared, LARGEST_GROUP);
}

/**
 * For how long a worker must have lived before it runs such a suspect. A process that crashes whatever it runs does not
 * get that far, so its crashes convict nobody.
 */
export function requiredUptime(losses: number, lease: number): number {
  if (losses === SUSPECT_AFTER) return 0;
  return losses < LAST_TRIAL ? 5000 : Math.min(Math.max(10_000, (lease * 4) / 3), 60_000);
}
