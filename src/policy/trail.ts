/** One line of a delivery's history. */
export interface Step {
  at: number;
  outcome: 'delivered' | 'failed' | 'dead' | 'expired' | 'cancelled' | 'snoozed' | 'outage' | 'lost';
  error?: string;
  note?: string;
}

/** What a delivery carries from one attempt to the next. The stores keep it as opaque JSON. */
export interface Trail {
  history: Step[];
  /** The handler's progress, as JSON text. */
  progress?: string;
  /** Leases lost in a row. */
  lost?: number;
  /** When it first and last met the present outage. */
  outage?: { since: number; at: number };
  /** Times in a row that a worker lacked the key to its secret. */
  passed?: number;
}

const LONGEST_HISTORY = 50;

/** A damaged trail must not keep its delivery from running. */
export function readTrail(text: string | null): Trail {
  if (text === null) return { history: [] };
  try {
    const trail: Trail = JSON.parse(text);
    return { ...trail, history: trail.history.filter((step) => typeof step?.at === 'number') };
  } catch {
    return { history: [] };
  }
}

export function readProgress(trail: string): unknown {
  const { progress } = readTrail(trail);
  try {
    return progress === undefined ? undefined : JSON.parse(progress);
  } catch {
    return undefined;
  }
}

/** Keeps the first steps and the latest. Past that, waits make way before errors do. */
export function withStep(history: Step[], step: Step): Step[] {
  const steps = [...history, step];
  if (steps.length <= LONGEST_HISTORY) return steps;
  const wait = steps.findIndex(
    ({ outcome }, n) => n >= 10 && n < 40 && (outcome === 'snoozed' || outcome === 'outage'),
  );
  return steps.toSpliced(Math.max(wait, 10), 1);
}
