import type { JSX } from 'preact';
import type { Queue } from '../answers.js';
import { given, number, span } from '../format.js';
import { useAnswer } from '../live.js';
import { TextField } from '../parts/fields.js';
import { Badge } from '../parts/marks.js';
import { Empty, Loaded, Panel } from '../parts/panel.js';
import { Table } from '../parts/table.js';
import { link, submitTo, type ViewProps } from '../route.js';
import { useSession } from '../session.js';

const listed = (patterns: unknown): string[] => [patterns ?? []].flat() as string[];

function Target({ name, remark }: { name: string; remark?: string }): JSX.Element {
  return (
    <a class="chip" href={link('search', { queue: name })}>
      {name} {remark && <span class="muted">{remark}</span>}
    </a>
  );
}

function Destinations({ topic, tenant }: { topic: string; tenant: string | undefined }): JSX.Element {
  return (
    <Panel title={`Where ${topic} would go`}>
      <Loaded from={useAnswer('routing', { topic, tenant })}>
        {({ queues, cancels }) => (
          <div class="chips padded">
            {queues.map(({ name, delay }) => (
              <Target key={name} name={name} remark={delay > 0 ? `after ${span(delay)}` : 'at once'} />
            ))}
            {queues.length === 0 && <p>No queue subscribes to it. The message would be kept, and can be replayed.</p>}
            {cancels.length > 0 && <p>It would cancel what waits with its tenant and key in {cancels.join(', ')}.</p>}
          </div>
        )}
      </Loaded>
    </Panel>
  );
}

/** A row for each pattern, with the queues that it feeds or cancels in. */
function routes(queues: Queue[]): { pattern: string; targets: JSX.Element[] }[] {
  const edges = queues.flatMap(({ name, options }) => {
    const [excluded, included] = [true, false].map((negated) =>
      listed(options.subscribe).filter((pattern) => pattern.startsWith('!') === negated),
    ) as [string[], string[]];
    const remarks = [
      options.delay && `after ${given(options.delay)}`,
      options.tenant && `for ${options.tenant}`,
      ...excluded.map((pattern) => `except ${pattern.slice(1)}`),
      options.deadTopic && `dead → ${options.deadTopic}`,
    ];
    return [
      ...included.map((pattern) => ({ pattern, name, remark: remarks.filter(Boolean).join(', ') })),
      ...listed(options.cancelOn).map((pattern) => ({ pattern, name, remark: 'is cancelled' })),
    ];
  });
  return [...Map.groupBy(edges, ({ pattern }) => pattern)]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([pattern, some]) => ({
      pattern,
      targets: some.map(({ name, remark }) => <Target key={name + remark} name={name} remark={remark} />),
    }));
}

export function Routing({ params }: ViewProps): JSX.Element {
  const unrouted = useAnswer('statistics/unrouted').value?.items ?? [];
  return (
    <>
      <form class="filters" onSubmit={submitTo('routing')}>
        <TextField label="Topic" name="topic" params={params} example="order/paid" />
        <TextField label="Tenant" name="tenant" params={params} />
        <button type="submit" class="primary">
          Show where it goes
        </button>
      </form>
      {params.topic && <Destinations topic={params.topic} tenant={params.tenant} />}
      {unrouted.length > 0 && (
        <Panel title="Unrouted topics" aside="Subscribe a queue, then replay">
          <Table
            rows={unrouted}
            identify={({ topic }) => topic}
            columns={[
              ['Topic', ({ topic }) => <code>{topic}</code>],
              ['Messages kept', ({ count }) => <Badge state="paused" text={number(count)} />, 'figure'],
            ]}
          />
        </Panel>
      )}
      <Panel title="Subscriptions">
        <Loaded from={useSession().queues}>
          {({ items }) => (
            <Table
              rows={routes(items)}
              identify={({ pattern }) => pattern}
              empty={<Empty title="No subscriptions">Give a queue a "subscribe" pattern, such as order/*.</Empty>}
              columns={[
                ['Topic or pattern', ({ pattern }) => <code>{pattern}</code>],
                ['Queues', ({ targets }) => <div class="chips">{targets}</div>, 'wide'],
              ]}
            />
          )}
        </Loaded>
      </Panel>
    </>
  );
}
