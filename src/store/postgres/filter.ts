import { conditions, type Placeholder, readsMessage, type Source } from '../conditions.js';
import type { Filter } from '../reports.js';

/** Statements take one JSON argument, named `input`. The planner sees its values, as it would see parameters. */
export const INPUT = '(select $1::text::jsonb as input) request';

export const fromInput: Placeholder = (field, type) => `(input->>'${field}')::${type}`;

/** The tables and conditions that give the filter's deliveries as `d`. */
export function matching(s: string, source: Source, filter: Filter): string {
  const message = readsMessage(source, filter) ? `join ${s}.messages m on m.id = d.message` : '';
  return `${s}.${source} d ${message} where ${narrowed(s, source, filter)}`;
}

/** The shared conditions, plus those that change no result and let an index serve. */
export function narrowed(s: string, source: Source, filter: Filter): string {
  const shared = conditions(source, filter, fromInput);
  if (source === 'ended') return shared;
  if (filter.states?.includes('running') && !filter.states.includes('waiting')) {
    return `${shared} and d.message = any(array(select unnest(messages) from ${s}.claims))`;
  }
  return filter.queue === undefined ? shared : `${shared} and (d.stage = 1 or d.stage <> 1)`;
}
