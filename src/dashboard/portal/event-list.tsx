import type { JSX } from 'preact';
import type { CatalogueEvent } from '../answers.js';
import { Empty, Panel } from '../parts/panel.js';

/** The catalogue: what each event means, and what it carries. */
export function EventList({ events }: { events: CatalogueEvent[] }): JSX.Element {
  return (
    <>
      <h1>Events</h1>
      <p class="muted">
        Each is posted as <code>{'{ "type", "timestamp", "data" }'}</code>, and signed as Standard Webhooks prescribes.
        One may come more than once, always with the same <code>webhook-id</code> header.
      </p>
      {events.length === 0 && <Empty title="No events are listed">Ask us which ones you can have.</Empty>}
      {events.map(({ topic, description, example }) => (
        <Panel key={topic} title={<code>{topic}</code>} aside={description}>
          {example !== undefined && <pre>{JSON.stringify(example, null, 2)}</pre>}
        </Panel>
      ))}
    </>
  );
}
