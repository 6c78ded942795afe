import type { Filter, State } from './reports.js';
import { ERASED } from './stages.js';

/** Gives the SQL that stands for one of the filter's values. */
export type Placeholder = (field: keyof Filter, type: 'bigint' | 'integer' | 'text') => string;

/** Where a delivery's row lives: before its end, or after it. */
export type Source = 'deliveries' | 'ended_deliveries';

const STATES: Record<Source, State[]> = {
  deliveries: ['waiting', 'running'],
  ended_deliveries: ['delivered', 'dead', 'expired', 'cancelled'],
};

/** The states of the filter that `source` can hold. */
export function statesIn(source: Source, filter: Filter): State[] {
  return STATES[source].filter((state) => filter.states?.includes(state) ?? true);
}

/** Whether the filter reads the message's row. */
export function readsMessage(source: Source, { topic, tenant, key, since, until }: Filter): boolean {
  return [topic, since, until, ...(source === 'ended_deliveries' ? [tenant, key] : [])].some(
    (value) => value !== undefined,
  );
}

/** The filter as SQL over a delivery `d` and its message `m`, in the dialect that both stores share. */
export function conditions(source: Source, filter: Filter, value: Placeholder): string {
  const unfinished = source === 'deliveries';
  const states = statesIn(source, filter);
  const all = states.length === 0 ? ['false'] : [];
  const compare = (field: keyof Filter, left: string, type: Parameters<Placeholder>[1]): void => {
    if (filter[field] !== undefined) all.push(`${left} ${value(field, type)}`);
  };
  compare('message', 'd.message_id =', 'bigint');
  compare('queue', 'd.queue_id =', 'integer');
  // Unfinished deliveries have a key index of their own, which a key's long history does not slow.
  compare('key', unfinished ? 'd.key =' : 'm.key =', 'text');
  compare('topic', 'm.topic =', 'text');
  compare('tenant', unfinished ? 'd.tenant =' : `m.tenant <> '' and m.tenant =`, 'text');
  compare('since', 'm.published_at >=', 'bigint');
  compare('until', 'm.published_at <', 'bigint');
  if (unfinished) all.push(`d.stage <> ${ERASED}`);
  if (unfinished && states.length === 1)
    all.push(states[0] === 'running' ? 'd.claim_token is not null' : 'd.claim_token is null');
  if (!unfinished && states.length > 0) all.push(`d.state in ('${states.join("', '")}')`);
  return all.join(' and ') || 'true';
}

/** Why dead delivery `d` cannot be redriven at the time `now`, as a key of `Skipped`, or else null. */
export function reasonToStayDead(queues: string, now: string): string {
  return `case when not exists (select 1 from ${queues} q where q.id = d.queue_id and not q.removed) then 'queueRemoved'
    when d.had_secret then 'secretErased' when d.superseded then 'superseded' when d.expires_at <= ${now} then 'expired' end`;
}
