import type { JSX } from 'preact';
import type { Delivery } from '../answers.js';
import { cancel, discard, redrive, reschedule, runNow } from '../changes.js';
import { type Question, useSession } from '../session.js';

type Task = () => Question | Promise<Question | string>;

/** A button that changes something. A caller who may only read never sees it. */
export function Action({ label, task }: { label: string; task: Task }): JSX.Element | null {
  const { mayAct, perform } = useSession();
  if (!mayAct) return null;
  return (
    <button type="button" onClick={() => perform(async () => task())}>
      {label}
    </button>
  );
}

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
