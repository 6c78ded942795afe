import { conditions, readsMessage, type Source } from '../conditions.js';
import type { Filter } from '../reports.js';

/** Without statistics, the planner has to be told which index suits a filter. */
function indexFor(source: Source, { message, key, states }: Filter): [index: string, condition: string] | undefined {
  if (message !== undefined || key !== undefined || states?.length !== 1) return undefined;
  if (source === 'ended_deliveries' && states[0] === 'dead') return ['$ended_dead', `d.state = 'dead'`];
  return source === 'deliveries' && states[0] === 'running' ? ['$running', 'true'] : undefined;
}

/** Whether ended deliveries are best found through their messages, which are indexed or at least fewer. */
export function startsAtMessages(source: Source, filter: Filter): boolean {
  const narrows =
    (filter.tenant ?? filter.topic) !== undefined && filter.message === undefined && !indexFor(source, filter);
  return source === 'ended_deliveries' && (filter.key !== undefined || narrows);
}

/** The tables and conditions that give the filter's deliveries as `d`. The filter itself supplies the named values. */
export function matching(source: Source, filter: Filter): string {
  const [index, condition = 'true'] = indexFor(source, filter) ?? [];
  const deliveries = `$${source} d ${index ? `indexed by ${index}` : ''}`;
  const where = `${condition} and ${conditions(source, filter, (field) => `@${field}`)}`;
  if (!readsMessage(source, filter)) return `${deliveries} where ${where}`;
  const by = (['key', 'tenant'] as const).find((field) => filter[field] !== undefined);
  const tables = startsAtMessages(source, filter)
    ? `$messages m ${by ? `indexed by $messages_by_${by}` : ''} cross join ${deliveries}`
    : `${deliveries} cross join $messages m`;
  return `${tables} where m.id = d.message_id and ${where}`;
}
