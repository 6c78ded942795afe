import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Answers } from './answers.js';
import { get } from './api.js';
import { useAnswer, useLive } from './live.js';
import { ActingArea } from './parts/acting.js';
import { Brand } from './parts/brand.js';
import { Empty } from './parts/panel.js';
import { QuickSearch } from './parts/quick-search.js';
import { Pulse } from './pulse.js';
import { link, useRoute, type ViewProps } from './route.js';
import { SessionContext } from './session.js';
import { DeadLetters } from './views/dead-letters.js';
import { Fairness } from './views/fairness.js';
import { Message } from './views/message.js';
import { Overview } from './views/overview.js';
import { Routing } from './views/routing.js';
import { Search } from './views/search.js';
import { Upcoming } from './views/upcoming.js';

const VIEWS: { path: string; title: string; View: (props: ViewProps) => JSX.Element; under?: string }[] = [
  { path: '', title: 'Overview', View: Overview },
  { path: 'search', title: 'Search', View: Search },
  { path: 'message', title: 'Message', View: Message, under: 'search' },
  { path: 'dead', title: 'Dead letters', View: DeadLetters },
  { path: 'upcoming', title: 'Upcoming', View: Upcoming },
  { path: 'fairness', title: 'Fairness', View: Fairness },
  { path: 'routing', title: 'Routing', View: Routing },
];

/** The other views show the whole store, which a caller that is limited to a tenant or to queues may not see. */
const LIMITED_VIEWS = VIEWS.filter(({ path }) => ['search', 'message', 'dead'].includes(path));

/** The frame around the views, and all that they share. */
export function Shell({ grant, leave }: { grant: Answers['token']; leave: (() => void) | undefined }): JSX.Element {
  const { view, params } = useRoute();
  const mayAct = grant.scopes.includes('admin');
  const limit = [grant.tenant, grant.queues].flat().filter(Boolean).join(', ');
  const views = limit ? LIMITED_VIEWS : VIEWS;
  const shown = view === '' ? views[0] : views.find(({ path }) => path === view);
  const [pulse] = useState(() => new Pulse());
  const workers = useLive('workers', async () => {
    const { items } = limit ? { items: [] } : await get('statistics/workers');
    return { items, beats: pulse.take(items, Date.now()) };
  });
  const queues = useAnswer('queues');

  useEffect(() => {
    document.title = `${shown?.title ?? 'Not found'} · Postrider`;
    scrollTo(0, 0);
  }, [shown]);

  return (
    <SessionContext.Provider value={{ queues, workers }}>
      <ActingArea mayAct={mayAct}>
        <header class="bar">
          <Brand />
          <nav aria-label="Views">
            {views
              .filter(({ under }) => !under)
              .map(({ path, title }) => (
                <a
                  key={path}
                  href={link(path)}
                  aria-current={path === (shown?.under ?? shown?.path) ? 'page' : undefined}
                >
                  {title}
                </a>
              ))}
          </nav>
          <QuickSearch />
          {limit && <span class="badge name">only {limit}</span>}
          {!mayAct && <span class="badge">read-only</span>}
          {leave && (
            <button type="button" class="plain" onClick={leave}>
              Sign out
            </button>
          )}
        </header>
        <main>
          <h1 class={shown?.under ? 'unseen' : undefined}>{shown?.title ?? 'Not found'}</h1>
          {shown ? <shown.View params={params} /> : <Empty title="There is no such view">Choose one above.</Empty>}
        </main>
      </ActingArea>{' '}
    </SessionContext.Provider>
  );
}
