import type { JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { type Question, useActing } from '../session.js';

/** Asks before a change. The browser's own dialog holds the focus, and gives it back. */
export function Confirmation({ question, close }: { question: Question; close(): void }): JSX.Element {
  const { perform } = useActing();
  const dialog = useRef<HTMLDialogElement>(null);
  const time = useRef<HTMLInputElement>(null);
  const [working, setWorking] = useState(false);
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function confirm(event: Event): Promise<void> {
    event.preventDefault();
    setWorking(true);
    await perform(() => question.act(time.current?.value ?? ''));
    dialog.current?.close();
  }
  return (
    <dialog ref={dialog} onClose={close} aria-labelledby="question">
      <form onSubmit={confirm}>
        <h2 id="question">{question.title}</h2>
        <p class="muted">{question.detail}</p>
        {question.asksTime && (
          <label>
            {question.asksTime}, in your time zone
            <input ref={time} type="datetime-local" max="9999-12-31T23:59" required />
          </label>
        )}
        <footer>
          <button type="button" disabled={working} onClick={() => dialog.current?.close()}>
            Go back
          </button>
          <button type="submit" disabled={working} class={question.danger ? 'danger' : 'primary'}>
            {working ? 'Working…' : question.verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
