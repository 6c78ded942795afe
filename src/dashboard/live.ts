import { useEffect, useState } from 'preact/hooks';
import type { Answers } from './answers.js';
import { get, news } from './api.js';
import type { Query } from './route.js';

/** The latest answer, and the error if the latest try failed. Neither, while it loads. */
export interface Live<T> {
  value?: T;
  error?: Error;
}

const PAUSE = 3000;
/** A slow read is repeated less often, so that an open tab takes at most a twentieth of the database's time for it. */
const REST_PER_WORK = 20;

/** Reads again and again while the tab is in sight, and at once after a change. A new `subject` starts afresh. */
export function useLive<T>(subject: string, read: () => Promise<T>): Live<T> {
  const [state, setState] = useState<Live<T> & { subject?: string }>({});
  useEffect(() => {
    let timer: number | undefined;
    let latest = 0;
    async function refresh(): Promise<void> {
      clearTimeout(timer);
      if (document.hidden && latest > 0) return;
      const [turn, start] = [++latest, performance.now()];
      const outcome = await read().then(
        (value) => ({ value, error: undefined }),
        (error: Error) => ({ error }),
      );
      if (turn !== latest) return;
      setState((old) => ({ ...(old.subject === subject && old), ...outcome, subject }));
      const rest = outcome.error ? 0 : (performance.now() - start) * REST_PER_WORK;
      timer = window.setTimeout(refresh, Math.max(PAUSE, rest));
    }
    const leaving = new AbortController();
    news.addEventListener('change', refresh, { signal: leaving.signal });
    document.addEventListener('visibilitychange', refresh, { signal: leaving.signal });
    refresh();
    return () => {
      latest++;
      clearTimeout(timer);
      leaving.abort();
    };
  }, [subject]);
  return state.subject === subject ? state : {};
}

/** Follows one path of the API. */
export function useAnswer<Path extends keyof Answers>(path: Path, query?: Query): Live<Answers[Path]> {
  return useLive(JSON.stringify([path, query]), () => get(path, query));
}
