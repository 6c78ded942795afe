import type { Clock } from '../clock.js';
import { type Admission, admit } from '../policy/limits.js';
import type { Rules } from '../queues/options.js';
import type { Ask, GatePass } from '../store/records.js';
import type { WorkStore } from '../store/store.js';

export interface Permit {
  /** Null when nothing may start. */
  pass: GatePass | null;
  /** The asks, cut down to what may start. */
  asks: Ask[];
  retryIn: number;
  /** One for each ask. `starts` are by `Clock.elapsed`, and `drained` means that the lane has no more. */
  lanes: { starts: number[]; retryIn: Admission['retryIn']; drained: boolean }[];
}

/**
 * Works out what a limited queue's asks may take. No lock is held meanwhile: the claim that follows names the gate's
 * version, and takes nothing if another worker has passed since.
 */
export async function permit(
  { work, clock }: { work: WorkStore; clock: Clock },
  limits: NonNullable<Rules['limits']>,
  asks: Ask[],
  suspects: boolean,
): Promise<Permit> {
  const gauge = await work.gauge(asks, suspects);
  const shift = clock.elapsed() - gauge.now;
  const { nextAt, retryIn, lanes } = admit(limits, gauge);
  const tenants = lanes.flatMap(({ starts, nextAt }, n): GatePass['tenants'] =>
    starts.length > 0 && limits.tenant.interval > 0 ? [[asks[n]!.tenant, nextAt]] : [],
  );
  const any = lanes.some(({ starts }) => starts.length > 0);
  return {
    pass: any ? { queue: asks[0]!.queue, version: gauge.version, nextAt, tenants } : null,
    asks: asks.map((ask, n) => ({ ...ask, count: lanes[n]!.starts.length })).filter(({ count }) => count > 0),
    retryIn,
    lanes: lanes.map(({ starts, retryIn }, n) => ({
      starts: starts.map((start) => (start > gauge.now ? start + shift : 0)),
      retryIn,
      drained: starts.length === gauge.lanes[n]!.available && starts.length < asks[n]!.count,
    })),
  };
}
