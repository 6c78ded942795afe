import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { CatalogueEvent, Endpoint } from '../answers.js';
import { get, news, token } from '../api.js';
import { useLive } from '../live.js';
import { ActingArea } from '../parts/acting.js';
import { Empty, Loaded } from '../parts/panel.js';
import { link, useRoute } from '../route.js';
import { EndpointForm } from './endpoint-form.js';
import { EndpointList } from './endpoint-list.js';
import { EndpointView } from './endpoint-view.js';
import { EventList } from './event-list.js';

interface Account {
  endpoints: Endpoint[];
  events: CatalogueEvent[];
}

async function readAccount(): Promise<Account> {
  const endpoints: Endpoint[] = [];
  let after: string | null = null;
  do {
    const page: { items: Endpoint[]; next: string | null } = await get('endpoints', { after });
    endpoints.push(...page.items);
    after = page.next;
  } while (after);
  return { endpoints: endpoints.sort((a, b) => a.url.localeCompare(b.url)), events: (await get('events')).items };
}

function View({ endpoints, events }: Account): JSX.Element {
  const { view, params } = useRoute();
  const endpoint = endpoints.find(({ id }) => id === params.id);
  useEffect(() => scrollTo(0, 0), [view, params.id]);
  if (view === 'events') return <EventList events={events} />;
  if (view === 'new') return <EndpointForm key="new" events={events} />;
  if (view === '') return <EndpointList endpoints={endpoints} mayAdd={events.length > 0} />;
  if (!endpoint) {
    return (
      <Empty title="There is no such endpoint">
        <a href={link('')}>See all of yours.</a>
      </Empty>
    );
  }
  if (view === 'edit') return <EndpointForm key={endpoint.id} endpoint={endpoint} events={events} />;
  return <EndpointView key={endpoint.id} endpoint={endpoint} events={events} params={params} />;
}

function SignedIn(): JSX.Element {
  const { view } = useRoute();
  // Each view reads afresh, so that an endpoint which was just added is never reported missing.
  const account = useLive(view, readAccount);
  return (
    <ActingArea mayAct>
      <header class="bar">
        <span class="brand">Webhooks</span>
        <nav aria-label="Views">
          <a href={link('')} aria-current={view === 'events' ? undefined : 'page'}>
            Endpoints
          </a>
          <a href={link('events')} aria-current={view === 'events' ? 'page' : undefined}>
            Events
          </a>
        </nav>
      </header>
      <main>
        <Loaded from={account}>{(value) => <View {...value} />}</Loaded>
      </main>
    </ActingArea>
  );
}

/** The page on which a customer looks after their webhook endpoints, for as long as their link lasts. */
export function Portal(): JSX.Element {
  const [valid, setValid] = useState(token.get() !== null);
  useEffect(() => news.addEventListener('refused', () => setValid(false), { once: true }), []);
  if (valid) return <SignedIn />;
  return (
    <main class="gate">
      <div class="panel">
        <Empty title="This link has expired, or is not complete">
          Open your webhook settings again to get a new one.
        </Empty>
      </div>
    </main>
  );
}
