import { conditions, type Dialect, readsMessage, type Source } from '../conditions.js';
import type { Filter } from '../reports.js';

export const SQLITE: Dialect = {
  value: (field) => `@${field}`,
  isAmong: (left, field) => `${left} in (select value from json_each(@${field}))`,
  matches: (left, field) => `$matches(${left}, @${field})`,
};

/** Without statistics, the planner has to be told which index suits a filter. */
function indexFor(
  source: Source,
  { message, messages, key, states }: Filter,
): [index: string, condition: string] | undefined {
  if ((message ?? messages ?? key) !== undefined || states?.length !== 1) return undefined;
  if (source === 'ended_deliveries' && states[0] === 'dead') return ['$ended_dead', `d.state = 'dead'`];
  return source === 'deliveries' && states[0] === 'running' ? ['$running', 'true'] : undefined;
}

/** Whether ended deliveries are best found through their messages, which are indexed or at least fewer. */
export function startsAtMessages(source: Source, filter: Filter): boolean {
  if (source !== 'ended_deliveries' || filter.messages !== undefined) return false;
  const narrows = (filter.tenant ?? filter.topic ?? filter.dataPattern) !== undefined && filter.message === undefined;
  return filter.key !== undefined || (narrows && !indexFor(source, filter));
}

/** The tables and conditions that give the filter's deliveries as `d`. The filter itself supplies the named values. */
export function matching(source: Source, filter: Filter): string {
  const [index, condition = 'true'] = indexFor(source, filter) ?? [];
  // Listed deliveries are looked up by the primary key, whatever else the filter names.
  const other = filter.messages === undefined ? '' : `indexed by sqlite_autoindex_$${source}_1`;
  const deliveries = `$${source} d ${index ? `indexed by ${index}` : other}`;
  const where = `${condition} and ${conditions(source, filter, SQLITE)}`;
  if (!readsMessage(source, filter)) return `${deliveries} where ${where}`;
  const by = (['key', 'tenant'] as const).find((field) => filter[field] !== undefined);
  const tables = startsAtMessages(source, filter)
    ? `$messages m ${by ? `indexed by $messages_by_${by}` : ''} cross join ${deliveries}`
    : `${deliveries} cross join $messages m`;
  return `${tables} where m.id = d.message_id and ${where}`;
}
