import type { JSX } from 'preact';
import type { Worker } from '../answers.js';
import { counted, number, span } from '../format.js';
import { useAnswer } from '../live.js';
import { Bar, None } from '../parts/marks.js';
import { Empty, Loaded, Panel } from '../parts/panel.js';
import { Table } from '../parts/table.js';
import { link } from '../route.js';
import { useSession } from '../session.js';

function Pool({ name, pool, purpose }: { name: string; pool: Worker['fair']; purpose: string }): JSX.Element {
  return (
    <div class="pool">
      <span>{name}</span>
      <span>
        <strong>{pool.used}</strong> of {pool.size} slots
      </span>
      <Bar value={pool.used} of={pool.size} />
      <p class="muted">{purpose}</p>
    </div>
  );
}

function WorkerPools({ worker }: { worker: Worker }): JSX.Element {
  const { host, pid, age, fair, burst, queues, delivered, failed, dead } = worker;
  return (
    <Panel title={`${host} · pid ${pid}`} aside={`As of ${span(age)} ago`}>
      <div class="columns">
        <Pool name="Fair pool" pool={fair} purpose="Tenants take turns here, one slot each." />
        <Pool name="Burst pool" pool={burst} purpose="Backlogs and failing tenants share these." />
      </div>
      <footer title={queues.join(', ')}>
        {counted(queues.length, 'queue')} · {number(delivered)} delivered · {counted(failed + dead, 'failed attempt')}
      </footer>
    </Panel>
  );
}

/** Who is using the workers, and who is waiting for them. */
export function Fairness(): JSX.Element {
  return (
    <>
      <Loaded from={useSession().workers}>
        {({ items }) =>
          items.length > 0 ? (
            items.map((worker) => <WorkerPools key={worker.id} worker={worker} />)
          ) : (
            <Panel title="Workers">
              <Empty title="No live worker">Start one with post.work() or postrider serve.</Empty>
            </Panel>
          )
        }
      </Loaded>
      <Panel title="Largest backlogs" aside="Due, and not yet started">
        <Loaded from={useAnswer('statistics/backlogs')}>
          {({ items }) => (
            <Table
              rows={items}
              identify={({ queue, tenant }) => `${queue} ${tenant}`}
              empty={<Empty title="No backlog">Everything that is due has started.</Empty>}
              columns={[
                ['Tenant', ({ tenant }) => tenant ?? <None />, 'name'],
                ['Queue', ({ queue }) => queue, 'name'],
                ['Relative size', ({ due }) => <Bar value={due} of={items[0]!.due} />, 'wide minor'],
                [
                  'Due',
                  ({ queue, tenant, due }) => (
                    <a href={link('search', { queue, tenant, state: 'waiting' })}>{number(due)}</a>
                  ),
                  'figure',
                ],
              ]}
            />
          )}
        </Loaded>
      </Panel>
    </>
  );
}
