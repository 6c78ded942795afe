import type { ComponentChildren, JSX } from 'preact';
import type { Delivery, Queue } from '../answers.js';
import { setPaused } from '../changes.js';
import { counted, given, number, span } from '../format.js';
import { Action } from '../parts/action.js';
import { Chart, type Point } from '../parts/chart.js';
import { Badge, None } from '../parts/marks.js';
import { Empty, Loaded, Panel } from '../parts/panel.js';
import { type Column, Table } from '../parts/table.js';
import { link } from '../route.js';
import { useSession } from '../session.js';
import { Trouble } from './trouble.js';

const perSecond = (rate: number): string => `${number(rate)}/s`;

const CHARTS = [
  { field: 'delivered', label: 'Delivered', colour: 'accent', format: perSecond },
  { field: 'failed', label: 'Failed attempts', colour: 'red', format: perSecond },
  { field: 'lateness', label: 'Mean lateness', colour: 'blue', format: span },
] as const;

function Charts(): JSX.Element {
  const beats = useSession().workers.value?.beats ?? [];
  return (
    <div class="columns">
      {CHARTS.map(({ field, ...chart }) => {
        const latest = beats.at(-1)?.[field];
        const figure = <span class="headline">{latest == null ? <None /> : chart.format(latest)}</span>;
        return (
          <Panel key={field} title={chart.label} aside={figure}>
            {beats.length > 1 ? (
              <Chart {...chart} points={beats.map((beat): Point => [beat.at, beat[field]])} />
            ) : (
              <p class="chart gathering">Drawing begins in a few seconds</p>
            )}
          </Panel>
        );
      })}
    </div>
  );
}

function tally(heading: string, state: Delivery['state'], kind: string): Column<Queue> {
  const cell = ({ name, counts }: Queue): ComponentChildren => {
    if (counts[state] === 0) return <None />;
    const href = state === 'dead' ? link('dead', { queue: name }) : link('search', { queue: name, state });
    return (
      <a href={href} class={state === 'dead' ? 'alarming' : 'quiet'}>
        {number(counts[state])}
      </a>
    );
  };
  return [heading, cell, kind];
}

function nameAndStanding({ name, paused, breaker, capped }: Queue): ComponentChildren {
  return (
    <>
      <a href={link('search', { queue: name })}>{name}</a> {paused && <Badge state="paused" />}{' '}
      {breaker === 'open' && <Badge state="dead" text="breaker open" />}{' '}
      {capped && <Badge state="capped" text="at least" />}
    </>
  );
}

const COLUMNS: Column<Queue>[] = [
  ['Queue', nameAndStanding],
  tally('Waiting', 'waiting', 'figure'),
  tally('Running', 'running', 'figure minor'),
  ['Oldest due', ({ oldestDueAge }) => (oldestDueAge === null ? <None /> : span(oldestDueAge)), 'figure'],
  ['Delay', ({ options }) => (options.delay ? given(options.delay) : <None />), 'figure minor'],
  tally('Delivered', 'delivered', 'figure minor'),
  tally('Dead', 'dead', 'figure'),
  [
    'Actions',
    ({ name, paused }) => <Action label={paused ? 'Resume' : 'Pause'} task={() => setPaused(name, !paused)} />,
    'actions',
  ],
];

/** Trouble first, then the last few minutes, then every queue. */
export function Overview(): JSX.Element {
  const { queues, workers } = useSession();
  const empty = (
    <Empty title="No queues yet">Declare one under "queues", in Postrider.open() or the config file.</Empty>
  );
  return (
    <>
      <Trouble />
      <Charts />
      <Panel title="Queues" aside={workers.value && counted(workers.value.items.length, 'live worker')}>
        <Loaded from={queues}>
          {({ items }) => <Table rows={items} identify={({ name }) => name} columns={COLUMNS} empty={empty} />}
        </Loaded>
      </Panel>
    </>
  );
}
