import { conditions, type Dialect, readsMessage, type Source } from '../conditions.js';
import type { Filter } from '../reports.js';
import { READY } from '../stages.js';

/** Statements take one JSON argument, named `input`. The planner sees its values, as it would see parameters. */
export const INPUT = '(select $1::text::jsonb as input) request';

/** A statement that gives all the rows of `sql` as one JSON list. */
export const asJson = (sql: string): string => `select coalesce(json_agg(item), '[]') from (${sql}) item`;

export const POSTGRES: Dialect = {
  value: (field, type) => `(input->>'${field}')::${type}`,
  isAmong: (left, field, type) => `${left} = any(translate(input->>'${field}', '[]', '{}')::${type}[])`,
  matches: (left, field) => `${left} ~ (input->>'${field}')`,
};

/** The tables and conditions that give the filter's deliveries as `d`. */
export function matching(s: string, source: Source, filter: Filter): string {
  const message = readsMessage(source, filter) ? `join ${s}.messages m on m.id = d.message_id` : '';
  return `${s}.${source} d ${message} where ${narrowed(s, source, filter)}`;
}

/** The shared conditions, plus those that change no result and let an index serve. */
export function narrowed(s: string, source: Source, filter: Filter): string {
  const shared = conditions(source, filter, POSTGRES);
  if (source === 'ended_deliveries') return shared;
  if (filter.states?.includes('running') && !filter.states.includes('waiting')) {
    return `${shared} and d.message_id = any(array(select unnest(message_ids) from ${s}.claims))`;
  }
  return filter.queue === undefined ? shared : `${shared} and (d.stage = ${READY} or d.stage <> ${READY})`;
}
