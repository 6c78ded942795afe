import type { JSX } from 'preact';
import type { Delivery } from '../answers.js';
import { cancel, discard, redrive, reschedule, runNow } from '../changes.js';
import { Action } from './action.js';

/** What can be done to a delivery in its present state. */
export function DeliveryActions({ delivery }: { delivery: Delivery }): JSX.Element {
  const { id, queue, state, secretState } = delivery;
  const itself = { filter: { id }, count: 1, where: `Delivery ${id} to ${queue}.` };
  return (
    <>
      {state === 'waiting' && <Action label="Run now" task={() => runNow(delivery)} />}
      {state === 'waiting' && <Action label="Reschedule" task={() => reschedule(delivery)} />}
      {(state === 'waiting' || state === 'running') && <Action label="Cancel" task={() => cancel(delivery)} />}
      {state === 'dead' && secretState !== 'erased' && <Action label="Redrive" task={() => redrive(itself)} />}
      {state === 'dead' && <Action label="Discard" task={() => discard(itself)} />}
    </>
  );
}
