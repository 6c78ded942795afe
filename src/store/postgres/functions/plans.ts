/**
 * The queue's tables swing between empty and huge faster than statistics follow, so the functions leave the planner
 * only index scans and nested loops. Being stored, they keep those plans without prepared statements, which
 * PgBouncer refuses.
 */
export const FIXED_PLANS = `set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off
  set enable_hashjoin = off set enable_mergejoin = off set enable_material = off set jit = off
  set plan_cache_mode = force_generic_plan`;

/** Hanging up does not end a session that waits for a lock, so a worker's functions give up first. */
export const LOCK_WAIT = 2500;
export const WORKING = `${FIXED_PLANS} set lock_timeout = ${LOCK_WAIT}`;

/** A result is sent before its commit, so a client that stops reading a large one would keep its rows locked. */
export const LIMIT_SENDING = 'set local tcp_user_timeout = 10000';

/** The database's clock, in epoch milliseconds. */
export const REAL_NOW = `floor(date_part('epoch', clock_timestamp()) * 1000)::bigint`;

/** The test clock's time if the JSON `input` carries one, and otherwise the database's. */
export const NOW = `coalesce((input->>'now')::bigint, ${REAL_NOW})`;
