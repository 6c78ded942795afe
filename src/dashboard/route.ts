import { useEffect, useState } from 'preact/hooks';

/** Parameters. Empty ones are left out. */
export type Query = Record<string, string | number | null | undefined>;

/** The parameters of the view on show. */
export type Params = Record<string, string | undefined>;

export function queryText(query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value);
  return given.length > 0 ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : '';
}

/** The address of a view. It is all in the fragment, so the server needs one route under any prefix. */
export const link = (view: string, query: Query = {}): string => `#/${view}${queryText(query)}`;

export function go(view: string, query?: Query): void {
  location.hash = link(view, query);
}

/** A submit handler that opens `view` with the form's fields. */
export function submitTo(view: string) {
  return (event: Event & { currentTarget: HTMLFormElement }): void => {
    event.preventDefault();
    go(
      view,
      Object.fromEntries([...new FormData(event.currentTarget)].map(([name, text]) => [name, `${text}`.trim()])),
    );
  };
}

/** The view that the address names, and its parameters. */
export function useRoute(): { view: string; params: Params } {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    follow();
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  const [, view = '', query] = /^#\/([^?]*)\??(.*)/.exec(hash) ?? [];
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** What a view is given. */
export interface ViewProps {
  params: Params;
}
