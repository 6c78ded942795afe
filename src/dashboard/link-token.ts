import { token } from './api.js';

const IN_FRAGMENT = /#token=(.+)$/;

/** A link may carry the token in its fragment, which is never sent to a server. It leaves the address at once. */
export function takeTokenFromLink(): void {
  const [, given] = IN_FRAGMENT.exec(location.hash) ?? [];
  if (given) {
    // A plus sign in a token is no space.
    token.set(new URLSearchParams(`token=${given.replaceAll('+', '%2B')}`).get('token')!);
    history.replaceState(null, '', location.hash.replace(IN_FRAGMENT, '') || '#/');
  }
  addEventListener('hashchange', () => IN_FRAGMENT.test(location.hash) && location.reload());
}
