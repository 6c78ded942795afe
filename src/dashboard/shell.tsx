import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { get } from './api.js';
import { useAnswer, useLive } from './live.js';
import { Brand } from './parts/brand.js';
import { Confirmation } from './parts/confirmation.js';
import { Empty } from './parts/panel.js';
import { QuickSearch } from './parts/quick-search.js';
import { Pulse } from './pulse.js';
import { link, useRoute, type ViewProps } from './route.js';
import { type Question, type Session, SessionContext } from './session.js';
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

const NOTICE_TIME = 6000;

/** The frame around the views, and all that they share. */
export function Shell({ mayAct, leave }: { mayAct: boolean; leave: (() => void) | undefined }): JSX.Element {
  const { view, params } = useRoute();
  const shown = VIEWS.find(({ path }) => path === view);
  const [pulse] = useState(() => new Pulse());
  const [question, setQuestion] = useState<Question>();
  const [notice, setNotice] = useState<{ text: string; failed?: boolean }>();
  const workers = useLive('workers', async () => {
    const { items } = await get('statistics/workers');
    return { items, beats: pulse.take(items, Date.now()) };
  });
  const queues = useAnswer('queues');

  useEffect(() => {
    document.title = `${shown?.title ?? 'Not found'} · Postrider`;
    scrollTo(0, 0);
  }, [shown]);
  useEffect(() => {
    const timer = setTimeout(() => notice?.failed || setNotice(undefined), NOTICE_TIME);
    return () => clearTimeout(timer);
  }, [notice]);

  const perform: Session['perform'] = (task) =>
    task().then(
      (result) => (typeof result === 'string' ? setNotice({ text: result }) : setQuestion(result)),
      (error: Error) => setNotice({ text: error.message, failed: true }),
    );

  return (
    <SessionContext.Provider value={{ mayAct, queues, workers, perform }}>
      <header class="bar">
        <Brand />
        <nav aria-label="Views">
          {VIEWS.filter(({ under }) => !under).map(({ path, title }) => (
            <a key={path} href={link(path)} aria-current={path === (shown?.under ?? view) ? 'page' : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <QuickSearch />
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
      {question && <Confirmation question={question} close={() => setQuestion(undefined)} />}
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
    </SessionContext.Provider>
  );
}
