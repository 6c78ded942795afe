import type { JSX } from 'preact';
import type { DeadGroup } from '../answers.js';
import { get } from '../api.js';
import { discard, redrive, type Selection } from '../changes.js';
import { number } from '../format.js';
import { useAnswer } from '../live.js';
import { Action } from '../parts/action.js';
import { QueueChoice, TextField } from '../parts/fields.js';
import { When } from '../parts/marks.js';
import { Empty, Loaded, Panel } from '../parts/panel.js';
import { link, type Params, submitTo, type ViewProps } from '../route.js';

const LINKED = 6;
const MOST_GROUPS = 200;

function Group({ group }: { group: DeadGroup }): JSX.Element {
  const { queue, error, count, lastAt, ids } = group;
  const selection = { filter: { ids }, count, where: `In ${queue}, ended by "${error}".` };
  return (
    <li>
      <span class="headline">{number(count)}</span>
      <div>
        <code>{error || 'No error was kept'}</code>
        <p class="muted">
          <span>
            {queue} · latest <When time={lastAt} /> ·
          </span>
          {ids.slice(0, LINKED).map((id) => (
            <a key={id} href={link('message', { id: id.split('-')[0] })}>
              {id}
            </a>
          ))}
          {count > LINKED && <a href={link('search', { queue, state: 'dead' })}>more…</a>}
        </p>
      </div>
      <div class="actions">
        <Action label="Redrive" task={() => redrive(selection)} />
        <Action label="Discard" task={() => discard(selection)} />
      </div>
    </li>
  );
}

/** Counts afresh, since the groups hold only the newest. */
async function everything(narrowed: Params): Promise<Selection> {
  const given = Object.entries(narrowed).filter(([, value]) => value);
  const filter = { ...Object.fromEntries(given), state: 'dead' };
  const where = given.map(([name, value]) => `${name} ${value}`).join(' and ');
  const counted = await get('deliveries/count', filter);
  return { ...counted, filter, where: where ? `All with ${where}.` : 'All of them, in every queue.' };
}

export function DeadLetters({ params }: ViewProps): JSX.Element {
  const filter = { queue: params.queue, tenant: params.tenant, topic: params.topic };
  const groups = useAnswer('dead-letters', filter);
  const forAll = Boolean(groups.value?.items.length) && (
    <>
      <Action label="Redrive all" task={() => everything(filter).then(redrive)} />
      <Action label="Discard all" task={() => everything(filter).then(discard)} />
    </>
  );
  return (
    <>
      <form class="filters" onSubmit={submitTo('dead')}>
        <QueueChoice params={params} />
        <TextField label="Tenant" name="tenant" params={params} />
        <TextField label="Topic" name="topic" params={params} />
        <button type="submit">Filter</button>
      </form>
      <Panel title="By error" aside={forAll}>
        <Loaded from={groups}>
          {({ items, capped }) => (
            <>
              {items.length === 0 && (
                <Empty title="No dead letters">A delivery that runs out of attempts waits here for you.</Empty>
              )}
              <ul class="groups">
                {items.slice(0, MOST_GROUPS).map((group) => (
                  <Group key={`${group.queue} ${group.error}`} group={group} />
                ))}
              </ul>
              {(capped || items.length > MOST_GROUPS) && (
                <footer>These are the largest groups among the newest. Filter, or clear some, to see the rest.</footer>
              )}
            </>
          )}
        </Loaded>
      </Panel>
    </>
  );
}
