import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { news, type Refusal } from '../api.js';
import { type Acting, ActingContext, type Question } from '../session.js';
import { Confirmation } from './confirmation.js';

interface Notice {
  text: string;
  failed?: boolean;
  unanswered?: boolean;
}

/** A notice stays for this long, and a little longer for each character. */
const [NOTICE_TIME, TIME_PER_CHARACTER] = [6000, 100];
const BACK: Notice = { text: 'The server is back. Check whether your last change was made.', failed: true };

/** Lets the buttons inside it make changes: it asks their questions, and shows what came of them. */
export function ActingArea({ mayAct, children }: { mayAct: boolean; children: ComponentChildren }): JSX.Element {
  const [question, setQuestion] = useState<Question>();
  const [notice, setNotice] = useState<Notice>();
  const close = (): void => setQuestion(undefined);

  useEffect(() => {
    if (notice?.unanswered) {
      const sayBack = (): void => setNotice(BACK);
      news.addEventListener('answered', sayBack);
      return () => news.removeEventListener('answered', sayBack);
    }
    if (!notice || notice.failed) return;
    const timer = setTimeout(() => setNotice(undefined), NOTICE_TIME + TIME_PER_CHARACTER * notice.text.length);
    return () => clearTimeout(timer);
  }, [notice]);
  // A question is about the view that asked it.
  useEffect(() => {
    addEventListener('hashchange', close);
    return () => removeEventListener('hashchange', close);
  }, []);

  async function perform(task: Parameters<Acting['perform']>[0]): Promise<void> {
    const address = location.hash;
    try {
      const result = await task();
      if (typeof result === 'string') setNotice({ text: result });
      else if (location.hash === address) setQuestion(result);
    } catch (error) {
      setNotice({ text: (error as Error).message, failed: true, unanswered: (error as Refusal).status === 0 });
    }
  }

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
