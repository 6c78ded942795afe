import type { Engine } from '../engine.js';
import type { DeliveryEvent } from '../events.js';
import { deliveryId } from '../ids.js';
import { type Circumstances, type Decision, decide, type Verdict } from '../policy/outcomes.js';
import type { Draft } from '../publishing/draft.js';
import { deadLetter } from '../publishing/letters.js';
import type { Queue } from '../queues/queue.js';
import type { Outcome, Row } from '../store/records.js';

/** A delivery's next state, on its way to the store. */
export interface Result {
  row: Row;
  queue: Queue;
  /** Nothing for a first attempt that succeeded with at most a note to keep, which the stores write far more cheaply. */
  decision: Decision | undefined;
  note: string | undefined;
  letter: Draft | undefined;
}

export function resultOf(
  queue: Queue,
  row: Row,
  verdict: Verdict,
  circumstances: Omit<Circumstances, 'retry'>,
): Result {
  const decision = decide(row, verdict, { ...circumstances, retry: queue.rules.retry });
  const ended = decision.state === 'dead' || decision.state === 'expired';
  const letter = ended ? deadLetter(queue, row, decision.step?.error ?? 'expired') : undefined;
  return { row, queue, decision, note: undefined, letter };
}

export function toOutcome({ row: { message, queue, token }, decision }: Result): Outcome {
  const { state, wait, suspect, attempts, trail } = decision!;
  return { message, queue, token, state, wait, suspect, attempts, trail };
}

function eventOf({ row, queue, decision }: Result): DeliveryEvent {
  return {
    id: deliveryId(row),
    messageId: row.message,
    queue: queue.name,
    topic: row.topic,
    tenant: row.tenant || undefined,
    key: row.key ?? undefined,
    attempt: decision?.attempts ?? row.attempts + 1,
    error: decision?.step?.error,
  };
}

/** Logs a result that has been stored, and raises its events. */
export function proclaim({ events, log }: Engine, result: Result): void {
  const outcome = result.decision ? result.decision.step?.outcome : 'delivered';
  if (outcome === undefined || outcome === 'snoozed' || outcome === 'outage') return;
  if (outcome === 'delivered') {
    if (events.heard('delivered')) events.emit('delivered', eventOf(result));
    return;
  }
  const event = eventOf(result);
  const fields = { id: event.id, queue: event.queue, attempt: event.attempt, error: event.error };
  if (outcome === 'lost') log.write('warn', fields, 'A delivery lost its lease, and will run again');
  if (outcome === 'failed') log.write('warn', { ...fields, retryIn: result.decision!.wait }, 'An attempt failed');
  if (outcome === 'dead') log.write('error', fields, 'A delivery is dead');
  if (outcome === 'expired') log.write('warn', fields, 'A delivery expired');
  if (event.attempt > result.row.attempts) events.emit('failed', event);
  if (outcome === 'dead' || outcome === 'expired') events.emit(outcome, event);
}
