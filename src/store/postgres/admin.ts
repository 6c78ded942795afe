import { DIRECT_HEADER, type QueueWrite } from '../records.js';
import type * as Reports from '../reports.js';
import type { AdminStore } from '../store.js';
import { BULK, type Connections, READ, WRITE } from './connections.js';
import { INPUT, matching } from './filter.js';
import { NOW } from './functions/plans.js';
import { countSql, listSql } from './list.js';
import type { Site } from './site.js';
import { statistics } from './statistics.js';

const QUEUE_COLUMNS = 'removed, paused, options, settings, anchors, accepts, cancels, tenant, delay, ttl, ordered';

export class PostgresAdmin implements AdminStore {
  readonly #connections: Connections;
  readonly #site: Site;
  readonly #statistics: ReturnType<typeof statistics>;

  constructor(connections: Connections, site: Site) {
    this.#connections = connections;
    this.#site = site;
    this.#statistics = statistics(site.s);
  }

  async saveQueues(version: number, queues: QueueWrite[]): Promise<boolean> {
    const { s } = this.#site;
    const flagged = (flag: keyof QueueWrite): string => `select id from changed where name in (
      select q->>'name' from bumped, jsonb_array_elements(input->'queues') q where (q->'${flag}')::boolean)`;
    const saved = await this.#change(
      `with bumped as (
         update ${s}.catalog set version = version + 1 from ${INPUT} where version = (input->'version')::integer
         returning version, input
       ), changed as (
         insert into ${s}.queues (name, version, ${QUEUE_COLUMNS})
         select name, bumped.version, ${QUEUE_COLUMNS} from bumped, jsonb_populate_recordset(null::${s}.queues, input->'queues')
         on conflict (name) do update
         set (version, ${QUEUE_COLUMNS}) = (excluded.version, ${QUEUE_COLUMNS.replace(/\w+/g, 'excluded.$&')})
         returning id, name
       ), rerated as (
         ${flagged('rerated')}
       ), lined_up as (
         update ${s}.deliveries set stage = 0
         where stage = 1 and queue = any(array(${flagged('reordered')})) and key is not null and claim is null and not head
       ), opened as (
         update ${s}.gates set next_at = 0 where queue in (table rerated)
       ), opened_for_tenants as (
         delete from ${s}.tenant_gates where queue in (table rerated)
       )`,
      { version, queues },
      queues.some(({ reordered }) => reordered) ? BULK : WRITE,
    );
    return saved > 0;
  }

  list(filter: Reports.Filter, page: Reports.Page): Promise<Reports.Listed[]> {
    return this.#read(listSql(this.#site.s, filter, page), { ...filter, after: page.after });
  }

  count(filter: Reports.Filter, cap: number): Promise<number> {
    return this.#read(countSql(this.#site.s, filter, cap), filter);
  }

  reschedule(filter: Reports.Filter, at: number | null, wait: number): Promise<number> {
    const { s } = this.#site;
    // A head that has not started gives up its key, since it may no longer be the first that is due.
    return this.#change(
      `with locked as (
         select d.message, d.queue, d.head, coalesce((input->>'at')::bigint, ${NOW} + (input->'wait')::bigint) as due
         from ${INPUT}, ${matching(s, 'deliveries', filter)} and d.claim is null order by 1, 2 for update of d
       ), changed as (
         update ${s}.deliveries d set due = l.due, stage = 0, head = d.head and d.started
         from locked l where d.message = l.message and d.queue = l.queue returning d.queue, d.tenant, d.key, l.head
       ), nudged as (insert into ${s}.nudges select queue, tenant, key from changed where head)`,
      { ...filter, at, wait },
    );
  }

  redrive(filter: Reports.Filter): Promise<number> {
    const { s } = this.#site;
    return this.#change(
      `with revived as (
         delete from ${s}.ended where state = 'dead' and (message, queue) in (
           select d.message, d.queue from ${INPUT}, ${matching(s, 'ended', filter)} and not d.had_secret
             and d.queue in (select id from ${s}.queues where not removed))
         returning *
       ), changed as (
         insert into ${s}.deliveries (message, queue, tenant, key, rank, size, due, expires, stage, trail)
         select message, queue, tenant, key, rank, octet_length(data), (select ${NOW} from ${INPUT}), r.expires, 0, trail
         from revived r join ${s}.messages m on m.id = r.message returning 1
       )`,
      filter,
    );
  }

  discard(filter: Reports.Filter): Promise<number> {
    const { s } = this.#site;
    // Hidden now, and deleted with its message by the next pruning.
    return this.#change(
      `with changed as (
         update ${s}.ended set state = 'discarded', ended_at = 0, trail = null where state = 'dead' and (message, queue) in (
           select d.message, d.queue from ${INPUT}, ${matching(s, 'ended', filter)}) returning 1
       )`,
      filter,
    );
  }

  tally(queues: number[], cap: number): Promise<Reports.Tally[]> {
    return this.#readByIndex(this.#statistics.tally, { queues, cap });
  }

  backlogs(queues: number[], cap: number, limit: number): Promise<Reports.Backlog[]> {
    return this.#readByIndex(this.#statistics.backlogs, { queues, cap, limit });
  }

  upcoming(queues: number[], cap: number, step: number, span: number): Promise<Reports.Upcoming[]> {
    return this.#readByIndex(this.#statistics.upcoming, { queues, cap, step, span });
  }

  unrouted(cap: number): Promise<Reports.Unrouted[]> {
    return this.#readByIndex(this.#statistics.unrouted, { cap });
  }

  workers(): Promise<Reports.Presence[]> {
    return this.#read(this.#statistics.workers, {});
  }

  inspect(cap: number): ReturnType<AdminStore['inspect']> {
    return this.#read(this.#statistics.inspect, { cap });
  }

  kept(since: number, after: string, limit: number): Promise<Reports.Kept[]> {
    return this.#read(
      `select coalesce(json_agg(item), '[]') from (
         select m.id::text, topic, tenant, key, replaces, coalesce(headers like '%"${DIRECT_HEADER}":%', false) as direct
         from ${INPUT}, ${this.#site.s}.messages m
         where m.id > (input->>'after')::bigint and published_at >= (input->'since')::bigint order by m.id limit ${limit}
       ) item`,
      { since, after },
    );
  }

  replay(replay: Reports.Replay): Promise<number> {
    const { s, now } = this.#site;
    return this.#connections.transaction(async (run) => {
      // The pruner's lock, so that no message is deleted under its new delivery.
      await run(`select pg_advisory_xact_lock('${s}.messages'::regclass::integer, 0)`);
      const count = await run(
        `with asked as (
           select (input->'queue')::integer as queue, (input->'delay')::bigint as delay, (input->>'ttl')::bigint as ttl,
             ${NOW} as now_ms from ${INPUT}
         ), routed as (
           update ${s}.messages m set queues = queues || a.queue from asked a
           where id = any(array(select jsonb_array_elements_text(input->'messages')::bigint from ${INPUT}))
             and a.queue <> all(queues)
           returning m.*, a.queue, a.ttl, greatest(m.due + a.delay, now_ms) as first_due
         ), changed as (
           insert into ${s}.deliveries (message, queue, tenant, key, rank, size, due, expires, stage)
           select id, queue, tenant, key, rank, octet_length(data), first_due, least(expires, first_due + ttl), 0
           from routed order by id returning 1
         ) select count(*) from changed`,
        JSON.stringify({ ...replay, now: now() }),
      );
      return Number(count);
    });
  }

  schedule(name: string, spec: string, slot: number): Promise<{ now: number; last: number }> {
    return this.#read(
      `with asked as (select input, ${NOW} as now_ms from ${INPUT})
       insert into ${this.#site.s}.schedules as known select input->>'name', input->>'spec', now_ms from asked
       on conflict (name, spec) do update set last = greatest(known.last, (select (input->'slot')::bigint from asked))
       returning json_build_object('now', (select now_ms from asked), 'last', last)`,
      { name, spec, slot },
    );
  }

  #argument(input: object): string {
    return JSON.stringify({ ...input, now: this.#site.now() });
  }

  async #read<T>(sql: string, input: object): Promise<T> {
    return JSON.parse(await this.#connections.read(sql, this.#argument(input)));
  }

  /** With many queues, a scan of a whole table for each would look cheap to the planner, and is not. */
  #readByIndex<T>(sql: string, input: object): Promise<T> {
    return this.#connections.transaction(async (run) => {
      await run(
        'set local enable_seqscan = off; set local enable_bitmapscan = off; set local enable_sort = off; set local jit = off',
      );
      return JSON.parse(await run(sql, this.#argument(input)));
    }, READ);
  }

  /** Runs a statement whose `changed` part gives a row for each change, and counts them. */
  async #change(parts: string, input: object, patience = BULK): Promise<number> {
    return Number(
      await this.#connections.run(patience, `${parts} select count(*) from changed`, this.#argument(input)),
    );
  }
}
