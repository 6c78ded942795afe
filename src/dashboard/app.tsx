import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Answers } from './answers.js';
import { get, news, type Refusal, token } from './api.js';
import { Shell } from './shell.js';
import { SignIn } from './views/sign-in.js';

type Standing = Answers['token'] | { complaint: string };

/** With no token this still succeeds where the application's own sign-in vouches for the browser. */
async function standing(): Promise<Standing> {
  const tried = token.get() !== null;
  try {
    const grant = await get('token');
    if (grant.scopes.includes('read')) return grant;
    token.forget();
    return { complaint: 'That token may not read. Use one with the scope "read" or "admin".' };
  } catch (error) {
    const { status, message } = error as Refusal;
    if (status !== 401) return { complaint: message };
    token.forget();
    return { complaint: tried ? 'The server does not know that token. Check it and try again.' : '' };
  }
}

/** The sign-in form, or the dashboard once the server has accepted the caller. */
export function App(): JSX.Element | null {
  const [state, setState] = useState<Standing>();
  const check = (): void => void standing().then(setState);
  const signedIn = state !== undefined && 'scopes' in state;
  useEffect(check, []);
  useEffect(() => {
    if (signedIn) news.addEventListener('refused', check, { once: true });
    return () => news.removeEventListener('refused', check);
  }, [state]);

  function enter(given: string): void {
    token.set(given);
    check();
  }
  function leave(): void {
    token.forget();
    setState({ complaint: '' });
  }
  if (!state) return null;
  if (!signedIn) return <SignIn complaint={state.complaint} enter={enter} />;
  return <Shell grant={state} leave={token.get() ? leave : undefined} />;
}
