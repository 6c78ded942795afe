/** One line of a delivery's history. */
export interface HistoryStep {
  at: number;
  outcome: 'delivered' | 'failed' | 'dead' | 'expired' | 'cancelled' | 'snoozed' | 'throttled' | 'outage' | 'lost';
  error?: string;
  note?: string;
}

/** What a delivery carries from one attempt to the next. The stores keep it as opaque JSON. */
export interface AttemptLog {
  history: HistoryStep[];
  /** The handler's progress, as JSON text. */
  progress?: string;
  /** The result of the attempt that delivered it, as JSON text. */
  result?: string;
  /** Leases lost in a row. */
  lost?: number;
  /** When it first and last met the present outage. */
  outage?: { since: number; at: number };
  /** Times in a row that a worker lacked the key to its secret. */
  passed?: number;
}

const LONGEST_HISTORY = 50;
const WAITS: HistoryStep['outcome'][] = ['snoozed', 'throttled', 'outage'];

/** A damaged log must not keep its delivery from running. */
export function readLog(text: string | null): AttemptLog {
  if (text === null) return { history: [] };
  try {
    const log: AttemptLog = JSON.parse(text);
    return { ...log, history: log.history.filter((step) => typeof step?.at === 'number') };
  } catch {
    return { history: [] };
  }
}

/** The value of a log's `progress` or `result`. */
export function readValue(json: string | undefined): unknown {
  try {
    return json === undefined ? undefined : JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** A log without the handler's progress, which may quote a secret and which nothing will resume. */
export function withoutProgress(text: string | null): string | null {
  return text && JSON.stringify({ history: readLog(text).history });
}

/** Keeps the first steps and the latest. Past that, waits make way before errors do. */
export function withStep(history: HistoryStep[], step: HistoryStep): HistoryStep[] {
  const steps = [...history, step];
  if (steps.length <= LONGEST_HISTORY) return steps;
  const wait = steps.findIndex(({ outcome }, n) => n >= 10 && n < 40 && WAITS.includes(outcome));
  return steps.toSpliced(Math.max(wait, 10), 1);
}
