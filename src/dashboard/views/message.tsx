import { type ComponentChildren, Fragment, type JSX } from 'preact';
import type { Delivery } from '../answers.js';
import { counted, indented, moment, span } from '../format.js';
import { useAnswer } from '../live.js';
import { DeliveryActions } from '../parts/delivery-actions.js';
import { Badge, When } from '../parts/marks.js';
import { Empty, Loaded, Panel } from '../parts/panel.js';
import { link, type ViewProps } from '../route.js';
import { useSession } from '../session.js';

const MOST_SHOWN = 250;

const OUTCOMES: Record<string, string> = {
  delivered: 'Delivered',
  failed: 'Attempt failed',
  dead: 'Gave up',
  expired: 'Expired',
  cancelled: 'Cancelled',
  snoozed: 'Snoozed',
  outage: 'Destination down',
  lost: 'Worker lost',
};

function NextStep({ delivery }: { delivery: Delivery }): JSX.Element {
  const { state, attempts, dueAt, expiresAt, queue } = delivery;
  const standing = useSession().queues.value?.items.find(({ name }) => name === queue);
  if (state === 'running') return <li class="running next">Attempt {attempts} is running</li>;
  return (
    <li class="waiting next">
      <span>
        Attempt {attempts + 1} is due <When time={dueAt} />
        {standing?.paused && ', but the queue is paused'}
        {standing?.breaker === 'open' && ', but the destination is down'}
      </span>
      <time>{moment(dueAt)}</time>
      {expiresAt && <p>Expires {moment(expiresAt)}</p>}
    </li>
  );
}

function Timeline({ delivery }: { delivery: Delivery }): JSX.Element {
  const { queue, state, history, secretState, publishedAt, endedAt } = delivery;
  const title = (
    <>
      {queue} <Badge state={state} /> {secretState && <Badge state="secret" text={`secret ${secretState}`} />}
    </>
  );
  return (
    <Panel title={title} aside={<DeliveryActions delivery={delivery} />}>
      <ol class="timeline">
        {history.map(({ at, outcome, error, note, duration }, n) => (
          <li key={n} class={outcome}>
            <span>
              {OUTCOMES[outcome] ?? outcome}{' '}
              <span class="muted">
                after {span(Math.max(0, Date.parse(at) - Date.parse(publishedAt)))}
                {duration !== undefined && `, in a request of ${span(duration)}`}
              </span>
            </span>
            <time dateTime={at}>{moment(at)}</time>
            {error && <p>{error}</p>}
            {note && <p>{note}</p>}
          </li>
        ))}
        {!endedAt && <NextStep delivery={delivery} />}
      </ol>
    </Panel>
  );
}

function Facts({ of }: { of: Delivery }): JSX.Element {
  const { messageId, key, tenant, publishedAt, priority, headers, json, data } = of;
  const facts: [string, ComponentChildren][] = [
    ['Id', messageId],
    ['Key', key && <a href={link('search', { q: key, tenant })}>{key}</a>],
    ['Tenant', tenant && <a href={link('search', { tenant })}>{tenant}</a>],
    ['Published', moment(publishedAt)],
    ['Priority', priority],
    ...Object.entries(headers),
  ];
  return (
    <Panel title="Message">
      <dl>
        {facts
          .filter(([, value]) => value)
          .map(([name, value], n) => (
            <Fragment key={n}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </Fragment>
          ))}
      </dl>
      <pre>{indented(json, data)}</pre>
    </Panel>
  );
}

/** One message: where it went, what came of each attempt, and what is due next. */
export function Message({ params }: ViewProps): JSX.Element {
  const found = useAnswer('deliveries', { messageId: params.id || 'none', limit: MOST_SHOWN });
  return (
    <Loaded from={found}>
      {({ items, next }) =>
        items[0] ? (
          <>
            <p class="title">
              {items[0].topic}{' '}
              <span class="muted">
                went to {next && 'more than '}
                {counted(items.length, 'queue')}, <When time={items[0].publishedAt} />
              </span>
            </p>
            <div class="split">
              <div class="stack">
                {items.map((delivery) => (
                  <Timeline key={delivery.id} delivery={delivery} />
                ))}
              </div>
              <Facts of={items[0]} />
            </div>
          </>
        ) : (
          <Empty title="This message has no deliveries">
            It matched no queue, was discarded or is no longer kept. <a href={link('search')}>Search for another.</a>
          </Empty>
        )
      }
    </Loaded>
  );
}
