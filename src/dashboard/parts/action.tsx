import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { type Question, useActing } from '../session.js';

type Task = () => Question | Promise<Question | string>;

/** A button that changes something. A caller who may only read never sees it. */
export function Action({ label, task }: { label: string; task: Task }): JSX.Element | null {
  const { mayAct, perform } = useActing();
  const [working, setWorking] = useState(false);
  if (!mayAct) return null;

  async function press({ detail: clicks }: MouseEvent): Promise<void> {
    // By the second click of a double click, Pause may have turned into Resume.
    if (working || clicks > 1) return;
    setWorking(true);
    await perform(async () => task());
    setWorking(false);
  }
  // A button that is really disabled would lose the focus.
  return (
    <button type="button" aria-disabled={working} onClick={press}>
      {label}
    </button>
  );
}
