import { LONGEST, NEAR_EPOCH, SMALLEST_TIMESTAMP } from '../../../policy/duration.js';
import type { Names } from '../context.js';

/** A statement that raises an error for the caller. */
export const refuse = (message: string, ...details: string[]): string =>
  `raise invalid_parameter_value using message = format(${[`'postrider: ${message}'`, ...details].join(', ')})`;

/** The library's checks of a message, for callers that have only SQL. */
export const checks = ({ f }: Names): string => `
create or replace function ${f}milliseconds(options jsonb, name text) returns bigint language plpgsql immutable as $$
declare
  given text := options->>name;
  part constant text := '([0-9]+(?:[.][0-9]+)?) *(ms|s|m|h|d|w|(?:milli)?seconds?|m?secs?|minutes?|mins?|hours?|hrs?|days?|weeks?)(?![a-z])';
  length numeric;
begin
  if given is null then return null; end if;
  if jsonb_typeof(options->name) = 'number' then
    length := given;
    if length between ${SMALLEST_TIMESTAMP} and ${LONGEST} then
      ${refuse('%s is a length of time, and %s looks like a timestamp. Give a point in time as "at".', 'name', 'given')};
    end if;
  elsif given ~ '^([0-9]+ days? )?[0-9]+:[0-9]{2}:[0-9]{2}([.][0-9]+)?$'
    or given ~* '^P(?=.)([0-9]+W)?([0-9]+D)?(T(?=[0-9])([0-9]+([.][0-9]+)?H)?([0-9]+([.][0-9]+)?M)?([0-9]+([.][0-9]+)?S)?)?$' then
    -- An interval as JSON shows one, or ISO 8601.
    length := extract(epoch from upper(given)::interval) * 1000;
  elsif given ~* ('^( *' || part || ')+ *$') and given !~ 'M(?![a-zA-Z])' then
    select sum(m[1]::numeric * extract(epoch from ('1' || m[2])::interval)::numeric) * 1000
    into length from regexp_matches(given, part, 'gi') m;
  end if;
  if length between 0 and ${LONGEST} then return ceil(round(length, 3)); end if;
  ${refuse(`%s must be a duration from 0 to 100 years, as milliseconds or as text such as "30m"; got %s.`, 'name', 'options->name')};
end $$;

create or replace function ${f}check_message(topic text, data json, options jsonb, size integer) returns void language plpgsql as $$
declare
  name text;
  value jsonb;
begin
  if topic is null or octet_length(topic) > 250 or topic ~ '^$|^[!/ ]|[/ ]$|//|[*>\\x01-\\x1f\\x7f]' then
    ${refuse('%L is not a topic. Write up to 250 bytes of levels split by "/", with no wildcards.', 'left(topic, 60)')};
  end if;
  if data is null then ${refuse('data is SQL NULL. Pass a JSON value.')}; end if;
  if size > 1048576 then
    ${refuse('the message is over the limit of 1 MiB. Store the content elsewhere and publish a reference.')};
  end if;
  -- Only jsonb can be searched by depth, and it refuses some escapes, so those are swapped for a harmless one.
  if size > 200 and octet_length(data::text) - octet_length(replace(replace(data::text, '[', ''), '{', '')) > 100 then
    if replace(data::text, E'\\\\u', E'\\\\n')::jsonb @? 'strict $.**{100} ? (@.type() == "object" || @.type() == "array")' then
      ${refuse('data is nested over 100 levels deep.')};
    end if;
  end if;
  if jsonb_typeof(options) <> 'object' then ${refuse('options must be a JSON object.')}; end if;
  for name, value in select * from jsonb_each(options) loop
    if name = 'secret' then
      ${refuse('SQL cannot encrypt a secret. Publish it through the library or the HTTP API.')};
    elsif name in ('tenant', 'key', 'idempotencyKey', 'queue') then
      if jsonb_typeof(value) not in ('string', 'number') or octet_length(value #>> '{}') not between 1 and 250
        or value #>> '{}' ~ '[\\x01-\\x1f\\x7f]' then
        ${refuse('%s must be a number, or a string of 1 to 250 bytes with no control characters.', 'name')};
      end if;
    elsif name = 'headers' then
      if jsonb_typeof(value) <> 'object' or value @? 'strict $.* ? (@.type() != "string")' then
        ${refuse('headers must be an object of strings.')};
      end if;
    elsif name = 'priority' then
      if value::text !~ '^-?[0-9]{1,9}$' then ${refuse('priority must be a whole number of up to nine digits.')}; end if;
    elsif name = 'replace' then
      if jsonb_typeof(value) <> 'boolean' or value::boolean and not options ? 'key' then
        ${refuse('replace must be true or false, and needs a key.')};
      end if;
    elsif name = 'at' then
      if options ? 'delay' or value::text !~ '^([0-9]{1,14}|"(19[7-9]|[2-9][0-9]{2})[0-9]-.*:.*(Z|UTC|GMT|[+-][0-9]{2}(:?[0-9]{2})?)([[].*[]])?")$' then
        ${refuse('at must be a timestamptz, ISO 8601 text with a zone or epoch milliseconds, and cannot be combined with delay.')};
      end if;
      if value > '0'::jsonb and value < '${NEAR_EPOCH}'::jsonb then
        ${refuse('at is %s, which looks like Unix seconds or a duration, and must be epoch milliseconds.', 'value')};
      end if;
    elsif name not in ('delay', 'ttl', 'idempotencyWindow') then
      ${refuse('unknown option "%s". Use delay, at, ttl, tenant, key, replace, idempotencyKey, idempotencyWindow, priority, headers or queue.', 'name')};
    end if;
  end loop;
end $$;
`;
