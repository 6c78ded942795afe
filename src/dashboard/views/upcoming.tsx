import type { JSX } from 'preact';
import type { Delivery, Timers } from '../answers.js';
import { number, sum } from '../format.js';
import { useAnswer } from '../live.js';
import { Chart, type Point } from '../parts/chart.js';
import { Deliveries, PAGE } from '../parts/deliveries.js';
import { DeliveryActions } from '../parts/delivery-actions.js';
import { When } from '../parts/marks.js';
import { Empty, Loaded, Panel } from '../parts/panel.js';
import { type Column, Table } from '../parts/table.js';
import { link, type ViewProps } from '../route.js';

const [MINUTE, HOUR] = [60_000, 3_600_000];
const SPANS = [
  { name: 'hour', span: HOUR, step: MINUTE },
  { name: 'day', span: 24 * HOUR, step: HOUR / 2 },
  { name: 'week', span: 168 * HOUR, step: 3 * HOUR },
] as const;

/** A point for every step, the empty ones too, and one more at which the last bar ends. */
function steps(timers: Timers[], span: number, step: number): Point[] {
  const first = Math.min(Math.floor(Date.now() / step) * step, ...timers.slice(0, 1).map(({ at }) => Date.parse(at)));
  const byTime = Map.groupBy(timers, ({ at }) => Date.parse(at));
  return Array.from({ length: span / step + 2 }, (_, n) => first + n * step).map((at) => [
    at,
    sum(byTime.get(at) ?? [], ({ count }) => count),
  ]);
}

const COLUMNS: Column<Delivery>[] = [
  ['Due', ({ dueAt }) => <When time={dueAt} />, 'figure'],
  // On a phone they are one tap further, with the message.
  ['Actions', (delivery) => <DeliveryActions delivery={delivery} />, 'actions minor'],
];

function Schedules(): JSX.Element {
  return (
    <Panel title="Schedules">
      <Loaded from={useAnswer('statistics/schedules')}>
        {({ items }) => (
          <Table
            rows={items}
            identify={({ name }) => name}
            empty={
              <Empty title="No schedules">
                Stored schedules, and those that this server is given under "schedules", appear here.
              </Empty>
            }
            columns={[
              ['Schedule', ({ name }) => name],
              ['Topic', ({ topic }) => <a href={link('routing', { topic })}>{topic}</a>],
              ['Cron', ({ cron }) => <code>{cron}</code>, 'minor'],
              ['Time zone', ({ timeZone }) => timeZone, 'minor'],
              ['Next', ({ nextAt }) => <When time={nextAt} />, 'figure'],
            ]}
          />
        )}
      </Loaded>
    </Panel>
  );
}

/** Timers over time, schedules, and the deliveries that wait. */
export function Upcoming({ params }: ViewProps): JSX.Element {
  const { queue, after } = params;
  const { name, span, step } = SPANS.find((one) => one.name === params.span) ?? SPANS[0];
  const timers = useAnswer('statistics/upcoming', { span, step });
  const waiting = useAnswer('deliveries', { state: 'waiting', queue, after, limit: PAGE });
  const tab = (text: string, current: boolean, change: object): JSX.Element => (
    <a key={text} href={link('upcoming', { span: name, queue, ...change })} aria-current={current}>
      {text}
    </a>
  );
  const spans = <div class="tabs">{SPANS.map((one) => tab(one.name, one.name === name, { span: one.name }))}</div>;
  const empty = <Empty title="Nothing is waiting">Delayed deliveries and retries appear here until they run.</Empty>;
  return (
    <>
      <Panel title={`Falling due in the next ${name}`} aside={spans}>
        <Loaded from={timers}>
          {({ items }) => {
            const byQueue = Map.groupBy(items, (one) => one.queue);
            const points = steps(queue ? (byQueue.get(queue) ?? []) : items, span, step);
            const total = (some: Timers[]): string => number(sum(some, ({ count }) => count));
            return (
              <>
                <Chart bars label="Deliveries that fall due" colour="accent" format={number} points={points} />
                <footer class="tabs">
                  {tab(`All queues · ${total(items)}`, !queue, { queue: null })}
                  {[...byQueue].map(([one, some]) => tab(`${one} · ${total(some)}`, one === queue, { queue: one }))}
                </footer>
              </>
            );
          }}
        </Loaded>
      </Panel>
      <Schedules />
      <Panel title={queue ? `Waiting in ${queue}` : 'Waiting'} aside="In order of publishing">
        <Loaded from={waiting}>
          {(page) => <Deliveries page={page} view="upcoming" params={params} columns={COLUMNS} empty={empty} />}
        </Loaded>
      </Panel>
    </>
  );
}
