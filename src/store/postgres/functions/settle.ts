import { WITHOUT_PROGRESS } from './finish.js';
import { LOCK_WAIT, NOW, WORKING } from './plans.js';

/** The function through which every outcome is written. */
export const settle = (s: string): string => `
create type ${s}.outcome as (
  n integer, message bigint, queue integer, token bigint, state text, wait bigint, suspect boolean, attempts integer, trail text
);

-- Deletes those of the claims that hold nothing.
create function ${s}.vacate(tokens bigint[]) returns void language plpgsql as $$
begin
  delete from ${s}.claims where ctid = any(array(
    select ctid from ${s}.claims c where token = any(tokens)
      and (select true from ${s}.running r where r.token = c.token and r.queue = c.queue limit 1) is null
    for update skip locked));
end $$;

create function ${s}.settle(request text) returns text language plpgsql ${WORKING} as $$
declare
  input jsonb := request;
  now_ms bigint := ${NOW};
  asked ${s}.outcome[] := array(select o from jsonb_populate_recordset(null::${s}.outcome, input->'outcomes') o);
  all_notes jsonb := nullif(input->'notes', 'null');
  written text[];
  endings ${s}.ending[];
  applied integer[];
  cancelled integer[];
  snags json[] := '{}';
  keys_moved boolean := input->'heads';
begin
  if input->>'letters' is not null and (select version from ${s}.catalog) > (input->'version')::integer then
    return '"stale"';
  end if;
  -- Clean deliveries are deleted without locking them first. If one is locked after all, the whole call gives way.
  perform set_config('lock_timeout', '25', true);

  if input->'clean' > '0' then
    with gone as (
      delete from ${s}.deliveries d using (
        select unnest((input->>'tokens')::bigint[]) as token, unnest((input->>'queues')::integer[]) as queue,
          unnest((input->>'firsts')::bigint[]) as first, unnest((input->>'lasts')::bigint[]) as last,
          unnest((input->>'places')::integer[]) as place
      ) run
      where d.message between run.first and run.last and d.queue = run.queue and d.claim = run.token
      returning d.message, d.queue, d.claim, d.due, all_notes->>(run.place + d.message - run.first)::integer as note,
        d.secret is not null as had_secret, d.head, d.tenant, d.key
    ), nudged as (
      insert into ${s}.nudges select queue, tenant, key from gone where head
    ), kept as (
      insert into ${s}.receipts (bucket, ended_at, queue, had_secret, messages, dues, notes)
      select message >> 6, now_ms, queue, had_secret, array_agg(message), array_agg(due),
        array_agg(note) filter (where all_notes is not null)
      from gone group by 1, 3, 4
      returning cardinality(messages)
    )
    -- They are named only if some are missing.
    select case when coalesce(sum(cardinality), 0) < (input->'clean')::integer
      then array(select concat_ws('-', message, queue, claim) from gone) end
    into written from kept;
  end if;

  if cardinality(asked) > 0 then
    with locked as (
      select o.*, d.head, d.cancelled and o.state <> 'delivered' as overruled from unnest(asked) o, lateral (
        select d.head, d.cancelled from ${s}.deliveries d
        where d.message = o.message and d.queue = o.queue and d.claim is not distinct from o.token
        for update skip locked
      ) d
    ), waiting as (
      update ${s}.deliveries d set claim = null, attempts = o.attempts, trail = o.trail,
        started = d.started or d.trail is distinct from o.trail,
        due = coalesce(now_ms + o.wait, d.due),
        stage = case when o.suspect then 3 when o.wait > 0 then 0 else 1 end
      from locked o where d.message = o.message and d.queue = o.queue and o.state = 'waiting' and not o.overruled
    )
    select array_agg((message, queue, case when overruled then 'cancelled' else state end, attempts,
        case when overruled then ${WITHOUT_PROGRESS} else trail end,
        null)::${s}.ending) filter (where state <> 'waiting' or overruled),
      coalesce(array_agg(n) filter (where not overruled), '{}'), coalesce(array_agg(n) filter (where overruled), '{}'),
      keys_moved or bool_or(head)
    into endings, applied, cancelled, keys_moved from locked;
    perform ${s}.finish(endings, now_ms);

    if cardinality(applied) < cardinality(asked) then
      snags := array(
        select json_build_array(o.n - 1, case
          when o.n = any(cancelled) then 'cancelled'
          when (select true from ${s}.deliveries d
            where d.message = o.message and d.queue = o.queue and d.claim is not distinct from o.token) then 'busy'
          when (select e.claim from ${s}.ended e where e.message = o.message and e.queue = o.queue) = o.token then 'completed'
          else 'lost' end)
        from unnest(asked) o where o.n <> all(applied));
    end if;
    if input->>'letters' is not null and ${s}.append(input->>'letters', applied) = 'stale' then
      raise lock_not_available;
    end if;
  end if;

  delete from ${s}.claims where token = any((input->>'close')::bigint[]);
  if input->>'vacate' <> '{}' then perform ${s}.vacate((input->>'vacate')::bigint[]); end if;
  -- Whoever is electing waits for nothing, so it is worth waiting for.
  if keys_moved then perform set_config('lock_timeout', '${LOCK_WAIT}', true); end if;
  return json_build_object('written', written, 'snags', snags,
    'ready', case when keys_moved then ${s}.elect(now_ms - (input->>'now' is null)::integer) else '{}' end);
end $$;
`;
