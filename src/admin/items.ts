import { deliveryId } from '../ids.js';
import { type HistoryStep, readLog, readValue, unpackNote } from '../policy/attempt-log.js';
import type { Listed, State } from '../store/reports.js';

/** One line of a delivery's history. */
export interface HistoryEntry extends Omit<HistoryStep, 'at' | 'dueAt'> {
  at: Date;
  /** The due time that a reschedule gave it. */
  dueAt?: Date;
}

/** A delivery as `deliveries.list` shows it. */
export interface DeliveryItem {
  id: string;
  messageId: string;
  queue: string;
  topic: string;
  /** Undefined if the stored text is not JSON. */
  data: unknown;
  json: string;
  headers: Record<string, string>;
  tenant: string | undefined;
  key: string | undefined;
  priority: number;
  publishedAt: Date;
  state: State;
  /** When its next attempt is due, or its last one was. */
  dueAt: Date;
  expiresAt: Date | undefined;
  endedAt: Date | undefined;
  /** Attempts spent, with the one that is running. */
  attempts: number;
  /** Whether it has a secret, or had one. The secret itself is never listed. */
  secretState: 'present' | 'erased' | undefined;
  /** What its handler has left in `delivery.progress`. It is withheld if the delivery has a secret, which it may quote. */
  progress: unknown;
  /** What the attempt that delivered it left in `delivery.result`. */
  result: unknown;
  history: HistoryEntry[];
}

/** One damaged row must not hide the others. */
function parse<T>(json: string | null, fallback: T): T {
  try {
    return json === null ? fallback : JSON.parse(json);
  } catch {
    return fallback;
  }
}

export function toItem(row: Listed, queue: string): DeliveryItem {
  const { state, endedAt, expires } = row;
  const { history, progress, result } = readLog(row.attemptLog);
  // A cancellation and a first attempt that succeeded leave no step of their own.
  if (endedAt !== null && history.at(-1)?.outcome !== state)
    history.push({
      at: endedAt,
      outcome: state as HistoryStep['outcome'],
      ...(row.note !== null && unpackNote(row.note)),
    });
  return {
    id: deliveryId(row),
    messageId: row.message,
    queue,
    topic: row.topic,
    data: parse<unknown>(row.json, undefined),
    json: row.json,
    headers: parse(row.headers, {}),
    tenant: row.tenant || undefined,
    key: row.key ?? undefined,
    priority: 0 - row.rank,
    publishedAt: new Date(row.publishedAt),
    state,
    dueAt: new Date(row.due),
    expiresAt: expires === null ? undefined : new Date(expires),
    endedAt: endedAt === null ? undefined : new Date(endedAt),
    attempts: row.attempts + (state === 'running' ? 1 : 0),
    secretState: row.hadSecret ? (endedAt === null ? 'present' : 'erased') : undefined,
    progress: row.hadSecret ? undefined : readValue(progress),
    result: readValue(result),
    history: history.map(({ dueAt, ...step }) => ({
      ...step,
      at: new Date(step.at),
      ...(dueAt !== undefined && { dueAt: new Date(dueAt) }),
    })),
  };
}
