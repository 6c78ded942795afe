import type { Answers } from './answers.js';
import { type Query, queryText } from './route.js';

/** The page's own address, under whatever prefix it is served. */
const page = `${location.origin}${location.pathname.replace(/\/$/, '')}/`;
let base = `${page}v1/`;
const PATIENCE = 60_000;

/** Says where the API lies, relative to the page. */
export function findApiAt(path: string): void {
  base = new URL(path, page).href;
}

/** The token, kept for as long as the tab lives. It is no cookie, so no other site can have it sent. */
export const token = {
  get: (): string | null => sessionStorage.getItem(page),
  set: (value: string): void => sessionStorage.setItem(page, value),
  forget: (): void => sessionStorage.removeItem(page),
};

/** Tells of a `change` that was made, and of a token that was `refused`. */
export const news = new EventTarget();

/** A request that failed. Its status is 0 if no answer came. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

async function call<T>(path: string, init?: RequestInit): Promise<T> {
  const bearer = token.get();
  const headers = { 'content-type': 'application/json', ...(bearer && { authorization: `Bearer ${bearer}` }) };
  const response = await fetch(base + path, { ...init, headers }).catch(() => {
    throw new Refusal('The server does not answer. Check that it is running.', 0);
  });
  if (response.status === 204) return undefined as T;
  if (response.ok) return response.json();
  if (response.status === 401) news.dispatchEvent(new Event('refused'));
  // A proxy's error page is not JSON.
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(problem.detail ?? `The server answered ${response.status}. Look in its log.`, response.status);
}

/** Reads from the API. */
export function get<Path extends keyof Answers>(path: Path, query: Query = {}): Promise<Answers[Path]> {
  return call(path + queryText(query), { signal: AbortSignal.timeout(PATIENCE) });
}

/** Makes a change, and has all that is on show read again. */
export function change<T = void>(path: string, body: object = {}, method = 'POST'): Promise<T> {
  const answer = call<T>(path, { method, body: JSON.stringify(body) });
  return answer.finally(() => news.dispatchEvent(new Event('change')));
}
