import type { JSX } from 'preact';
import { type Question, useActing } from '../session.js';

type Task = () => Question | Promise<Question | string>;

/** A button that changes something. A caller who may only read never sees it. */
export function Action({ label, task }: { label: string; task: Task }): JSX.Element | null {
  const { mayAct, perform } = useActing();
  if (!mayAct) return null;
  return (
    <button type="button" onClick={() => perform(async () => task())}>
      {label}
    </button>
  );
}
