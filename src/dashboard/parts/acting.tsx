import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { type Acting, ActingContext, type Question } from '../session.js';
import { Confirmation } from './confirmation.js';

const NOTICE_TIME = 6000;

/** Lets the buttons inside it make changes: it asks their questions, and shows what came of them. */
export function ActingArea({ mayAct, children }: { mayAct: boolean; children: ComponentChildren }): JSX.Element {
  const [question, setQuestion] = useState<Question>();
  const [notice, setNotice] = useState<{ text: string; failed?: boolean }>();
  const close = (): void => setQuestion(undefined);

  useEffect(() => {
    const timer = setTimeout(() => notice?.failed || setNotice(undefined), NOTICE_TIME);
    return () => clearTimeout(timer);
  }, [notice]);
  // A question is about the view that asked it.
  useEffect(() => {
    addEventListener('hashchange', close);
    return () => removeEventListener('hashchange', close);
  }, []);

  const perform: Acting['perform'] = (task) =>
    task().then(
      (result) => (typeof result === 'string' ? setNotice({ text: result }) : setQuestion(result)),
      (error: Error) => setNotice({ text: error.message, failed: true }),
    );

  return (
    <ActingContext.Provider value={{ mayAct, perform }}>
      {children}
      {question && <Confirmation question={question} close={close} />}
      <div role="status" class="notices">
        {notice && (
          <p class={notice.failed ? 'notice failed' : 'notice'}>
            {notice.text}
            <button type="button" class="plain" onClick={() => setNotice(undefined)}>
              Dismiss
            </button>
          </p>
        )}
      </div>
    </ActingContext.Provider>
  );
}
