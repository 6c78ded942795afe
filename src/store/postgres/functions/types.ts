import type { Names } from '../context.js';
import { SHARED } from './columns.js';

const TYPES = {
  shared_values: Object.entries(SHARED).map((field) => field.join(' ')),
  ordered_key: 'queue_id integer, tenant text collate "C", key text collate "C"',
  ending:
    'message_id bigint, queue_id integer, state text, attempts integer, attempt_log text, claim_token bigint, error_group text',
};

/** The types that the functions pass to each other. */
export const types = ({ f }: Names): string =>
  Object.entries(TYPES)
    .map(
      ([name, fields]) => `
do $$ begin create type ${f}${name} as (${fields}); exception when duplicate_object then end $$;`,
    )
    .join('');
