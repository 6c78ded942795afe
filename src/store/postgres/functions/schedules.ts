import { REDEFINE_SCHEDULE, SCHEDULE_BATCH, SCHEDULE_BYTES, SCHEDULE_COLUMNS } from '../../schedules.js';
import type { Names } from '../context.js';
import { NOW, WORKING } from './plans.js';

/** The functions that store schedules and move them on. */
export const schedules = ({ s, f }: Names): string => `
create or replace function ${f}save_schedule(input jsonb) returns json language plpgsql as $$
declare
  slot bigint;
begin
  insert into ${s}.schedules as known (name, next_at, cron, time_zone, topic, tenant, key, data)
  values (input->>'name', (input->'nextAt')::bigint, input->>'cron', input->>'timeZone', input->>'topic', input->>'tenant',
    input->>'key', input->>'json')
  ${REDEFINE_SCHEDULE} returning next_at into slot;
  return to_json(slot);
end $$;

create or replace function ${f}remove_schedule(input jsonb) returns json language plpgsql as $$
declare
  owner text;
begin
  delete from ${s}.schedules where name = input->>'name' returning tenant into owner;
  return to_json(owner);
end $$;

-- The locks last until the caller commits, so workers that ask together each get a batch of their own.
create or replace function ${f}lock_due_schedules(input jsonb) returns json language plpgsql ${WORKING} as $$
declare
  now_ms bigint := ${NOW};
begin
  return json_build_object('now', now_ms, 'due', array(select to_json(due) from (
    select ${SCHEDULE_COLUMNS} from (
      select *, sum(octet_length(data)) over (rows unbounded preceding) - octet_length(data) as before from (
        select * from ${s}.schedules where next_at <= now_ms order by next_at limit ${SCHEDULE_BATCH} for update skip locked) locked
    ) sized where before < ${SCHEDULE_BYTES}) due));
end $$;

create or replace function ${f}move_schedules(moves jsonb) returns void language plpgsql ${WORKING} as $$
begin
  update ${s}.schedules set next_at = (move->1)::bigint from jsonb_array_elements(moves) move
  where name = move->>0 and move->1 <> 'null';
  delete from ${s}.schedules where name = any(array(select move->>0 from jsonb_array_elements(moves) move where move->1 = 'null'));
end $$;
`;
