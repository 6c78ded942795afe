import type { JSX } from 'preact';
import type { Answers, Delivery } from '../answers.js';
import { get } from '../api.js';
import { useLive } from '../live.js';
import { Deliveries, PAGE } from '../parts/deliveries.js';
import { Choice, QueueChoice, TextField } from '../parts/fields.js';
import { Badge, When } from '../parts/marks.js';
import { Empty, Loaded, Panel } from '../parts/panel.js';
import type { Column } from '../parts/table.js';
import { type Params, submitTo, type ViewProps } from '../route.js';

const STATES: Delivery['state'][] = ['waiting', 'running', 'delivered', 'dead', 'expired', 'cancelled'];

/** Text such as "1042" may be a key or an id, so it is looked up as both. */
async function find({ q = '', tenant, topic, queue, state, after }: Params): Promise<Answers['deliveries']> {
  const filter = { tenant, topic, queue, state, order: 'newest', limit: PAGE };
  const asId = !after && /^\d+(-\d+)?$/.test(q) && { [q.includes('-') ? 'id' : 'messageId']: q };
  const [byKey, byId] = await Promise.all([
    get('deliveries', { ...filter, key: q, after }),
    asId ? get('deliveries', { ...filter, ...asId }) : { items: [] },
  ]);
  return { ...byKey, items: [...byId.items.filter(({ key }) => key !== q), ...byKey.items] };
}

function lastWord({ history }: Delivery): JSX.Element {
  const text = history.at(-1)?.error ?? history.at(-1)?.note;
  return <span title={text}>{text}</span>;
}

const COLUMNS: Column<Delivery>[] = [
  ['State', ({ state }) => <Badge state={state} />],
  ['Last error or reply', lastWord, 'name minor muted'],
  ['Published', ({ publishedAt }) => <When time={publishedAt} />, 'figure minor muted'],
];

export function Search({ params }: ViewProps): JSX.Element {
  const found = useLive(JSON.stringify(params), () => find(params));
  const empty = (
    <Empty title="Nothing matches">
      Each field must match exactly, and ended deliveries are kept only for a time. Try fewer fields.
    </Empty>
  );
  return (
    <>
      <form class="filters" onSubmit={submitTo('search')}>
        <TextField label="Key or id" name="q" params={params} example="order-1042" />
        <TextField label="Tenant" name="tenant" params={params} />
        <TextField label="Topic" name="topic" params={params} />
        <QueueChoice params={params} />
        <Choice label="State" name="state" params={params} among={STATES} />
        <button type="submit" class="primary">
          Search
        </button>
      </form>
      <Panel title="Deliveries" aside="Newest first">
        <Loaded from={found}>
          {(page) => <Deliveries page={page} view="search" params={params} columns={COLUMNS} empty={empty} />}
        </Loaded>
      </Panel>
    </>
  );
}
