import { hash } from 'node:crypto';
import { type Authorize, type CheckedOptions, SCOPES, type Scope } from './options.js';
import { Problem } from './problems.js';

/** Tokens are compared by their digests, so the time that a comparison takes tells nothing of them. */
const digest = (token: string): string => hash('sha256', token);

const expanded = (scopes: readonly Scope[]): readonly Scope[] => (scopes.includes('admin') ? SCOPES : scopes);

/** A browser sends cookies by itself, so a sign-in by cookie proves nothing about a request that another site made. */
function isFromAnotherSite({ headers, url }: Request): boolean {
  const site = headers.get('sec-fetch-site');
  if (site !== null) return site !== 'same-origin' && site !== 'none';
  const origin = headers.get('origin');
  return origin !== null && URL.parse(origin)?.host !== new URL(url).host;
}

/** Who may do what. */
export class Access {
  readonly #tokens = new Map<string, readonly Scope[]>();
  readonly #authorize: Authorize | undefined;

  constructor({ token, tokens, authorize }: CheckedOptions) {
    for (const one of tokens) this.#tokens.set(digest(one.token), expanded(one.scopes));
    if (token !== undefined) this.#tokens.set(digest(token), SCOPES);
    this.#authorize = authorize;
  }

  /** The caller's scopes. It refuses a caller that is unknown, or that lacks `needed`. */
  async admit(request: Request, needed?: Scope): Promise<readonly Scope[]> {
    const bearer = /^bearer +(\S+)$/i.exec(request.headers.get('authorization') ?? '')?.[1];
    const scopes = (bearer && this.#tokens.get(digest(bearer))) || (await this.#ask(request));
    if (scopes.length === 0) {
      const detail = bearer ? 'The token is not known here.' : 'Send a token, as "Authorization: Bearer <token>".';
      throw new Problem('UNAUTHORIZED', detail, { 'www-authenticate': 'Bearer' });
    }
    if (needed && !scopes.includes(needed)) {
      throw new Problem(
        'FORBIDDEN',
        `This needs the scope "${needed}", and the caller has only: ${scopes.join(', ')}.`,
      );
    }
    return scopes;
  }

  async #ask(request: Request): Promise<readonly Scope[]> {
    const verdict = await this.#authorize?.(request);
    const scopes = verdict === true ? SCOPES : Array.isArray(verdict) ? expanded(verdict) : [];
    if (scopes.length > 0 && request.method !== 'GET' && isFromAnotherSite(request)) {
      throw new Problem('FORBIDDEN', 'A page on another site may change something only with a token.');
    }
    return scopes;
  }
}
