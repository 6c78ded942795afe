import type { JSX } from 'preact';
import type { Endpoint } from '../answers.js';
import { counted } from '../format.js';
import { Badge } from '../parts/marks.js';
import { Empty, Panel } from '../parts/panel.js';
import { go, link } from '../route.js';

/** Whether an endpoint is being sent to, and with what success. */
export function Standing({ endpoint: { enabled, failingSince } }: { endpoint: Endpoint }): JSX.Element {
  if (!enabled) return <Badge state="dead" text="Disabled" />;
  return failingSince ? <Badge state="failed" text="Failing" /> : <Badge state="delivered" text="Enabled" />;
}

/** A URL as it may be shown on a screen, without the password that it may hold. */
export const withoutLogin = (url: string): string => url.replace(/\/\/[^/?#]*@/, '//');

export function subscriptionOf({ subscribe, events = subscribe }: Endpoint): string {
  if (subscribe.join() === '>') return 'All events';
  return events.length > 3 ? counted(events.length, 'event') : events.join(', ') || 'No events';
}

export function EndpointList({ endpoints, mayAdd }: { endpoints: Endpoint[]; mayAdd: boolean }): JSX.Element {
  return (
    <>
      <div class="heading">
        <h1>Endpoints</h1>
        {mayAdd && (
          <button type="button" class="primary" onClick={() => go('new')}>
            Add endpoint
          </button>
        )}
      </div>
      <Panel title={counted(endpoints.length, 'endpoint')}>
        {endpoints.length === 0 && (
          <Empty title="No endpoints yet">An endpoint is a URL of yours, to which we post events as they happen.</Empty>
        )}
        <ul class="rows">
          {endpoints.map((endpoint) => (
            <li key={endpoint.id} class="row">
              <div>
                <a href={link('endpoint', { id: endpoint.id })}>{withoutLogin(endpoint.url)}</a>
                <p class="muted">{[endpoint.description, subscriptionOf(endpoint)].filter(Boolean).join(' · ')}</p>
              </div>
              <Standing endpoint={endpoint} />
            </li>
          ))}
        </ul>
      </Panel>
    </>
  );
}
