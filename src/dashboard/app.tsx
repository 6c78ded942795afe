import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Answers } from './answers.js';
import { get, news, type Refusal, token } from './api.js';
import { Shell } from './shell.js';
import { Obstacle, SignIn } from './views/sign-in.js';

type Standing =
  | { is: 'signedIn'; grant: Answers['token'] }
  | { is: 'askedForToken'; complaint?: string }
  | { is: 'signedOutOfApplication' }
  | { is: 'unanswered'; complaint: string };

const RETRY_AFTER = 3000;

/** With no token this still succeeds where the application's own sign-in vouches for the browser. */
async function standing(before: Standing | undefined): Promise<Standing> {
  const tried = token.get() !== null;
  try {
    const grant = await get('token');
    if (grant.scopes.includes('read')) return { is: 'signedIn', grant };
    token.forget();
    const who = tried ? 'That token' : 'Your account';
    return { is: 'askedForToken', complaint: `${who} may not read. Use a token with the scope "read" or "admin".` };
  } catch (error) {
    const { status, message, isTemporary, wantsApplicationSignIn } = error as Refusal;
    if (isTemporary) return { is: 'unanswered', complaint: message };
    if (status !== 401) return { is: 'askedForToken', complaint: message };
    token.forget();
    if (tried)
      return { is: 'askedForToken', complaint: 'The server does not know that token. Check it and try again.' };
    const wasVouchedFor = before?.is === 'signedIn' || before?.is === 'signedOutOfApplication';
    return { is: wantsApplicationSignIn || wasVouchedFor ? 'signedOutOfApplication' : 'askedForToken' };
  }
}

/** The dashboard once the server has accepted the caller, and until then what stands in the way. */
export function App(): JSX.Element | null {
  const [state, setState] = useState<Standing>();
  const check = (): void => void standing(state).then(setState);
  useEffect(check, []);
  useEffect(() => {
    if (state?.is === 'signedIn') news.addEventListener('refused', check, { once: true });
    const endsByItself = state?.is === 'unanswered' || state?.is === 'signedOutOfApplication';
    const timer = endsByItself ? setTimeout(check, RETRY_AFTER) : undefined;
    return () => {
      news.removeEventListener('refused', check);
      clearTimeout(timer);
    };
  }, [state]);

  function enter(given: string): void {
    token.set(given);
    check();
  }
  function askForToken(): void {
    token.forget();
    setState({ is: 'askedForToken' });
  }
  if (!state) return null;
  if (state.is === 'signedIn') return <Shell grant={state.grant} leave={token.get() ? askForToken : undefined} />;
  if (state.is === 'askedForToken') return <SignIn complaint={state.complaint ?? ''} enter={enter} />;
  if (state.is === 'unanswered') {
    return (
      <Obstacle title={state.complaint}>
        <p class="muted">Trying again every few seconds.</p>
      </Obstacle>
    );
  }
  return (
    <Obstacle title="You are signed out">
      <p class="muted">Sign in to the application again, in any tab. This page will then carry on.</p>
      <button type="button" class="primary" onClick={() => location.reload()}>
        Reload
      </button>
      <button type="button" class="plain" onClick={askForToken}>
        Use a token instead
      </button>
    </Obstacle>
  );
}
