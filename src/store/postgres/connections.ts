import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { PostriderError } from '../../errors.js';
import { andThen, type Eventually } from '../../eventually.js';
import type { Series } from '../store.js';
import { classify, explain } from './failures.js';
import { execute } from './statement.js';

/** Runs one statement and gives the first column of its first row, as text. */
export type Run = (sql: string, argument?: string) => Promise<string>;

export interface Patience {
  /** How long a statement may go unanswered before its socket counts as dead. */
  deadline: number;
  /** How long to keep trying while the database is unavailable. */
  retryFor: number;
  /** Whether the statement can be repeated after a broken connection. */
  repeatable?: boolean;
}

export const READ: Patience = { deadline: 20_000, retryFor: 5000, repeatable: true };
export const WRITE: Patience = { deadline: 15_000, retryFor: 5000 };
/** For a write that may touch millions of rows. */
export const BULK: Patience = { deadline: 600_000, retryFor: 5000 };

const NOT_DURABLE = `current_setting('synchronous_commit') = 'off'`;
const BEGIN = `begin isolation level read committed; set local idle_in_transaction_session_timeout = 10000;
  select set_config('synchronous_commit', 'on', true) where ${NOT_DURABLE}`;

type Work<T> = (run: Run, client: pg.Client) => Promise<T>;

/** The engine's own settings for the database that a URL or the caller's pool points at. */
export function configOf(database: string | { options: object }): pg.PoolConfig {
  const given: pg.PoolConfig = typeof database === 'string' ? { connectionString: database } : database.options;
  return {
    fallback_application_name: 'postrider',
    ...given,
    // A pool hides these from enumeration.
    password: given.password,
    ssl: given.ssl,
    min: 0,
    idleTimeoutMillis: 10_000,
    connectionTimeoutMillis: 5000,
    allowExitOnIdle: true,
    keepAlive: true,
    query_timeout: undefined,
    pipeline: false,
  };
}

/** Gives an idle connection at once, where the pool by itself would wait for the next tick. */
function connect(pool: pg.Pool & { _pulseQueue?(): void }): Eventually<pg.PoolClient> {
  let idle: pg.PoolClient | undefined;
  const later = new Promise<pg.PoolClient>((resolve, reject) => {
    pool.connect((error, client) => {
      idle = client;
      if (client) resolve(client);
      else reject(error);
    });
  });
  if (pool.idleCount > 0) pool._pulseQueue?.();
  return idle ?? later;
}

/** A pool whose statements have deadlines, and which replaces all its connections when one proves bad. */
export class Connections {
  readonly #pool: pg.Pool;
  readonly #busy = new Set<pg.PoolClient>();
  #trusted = new WeakSet<pg.PoolClient>();
  readonly #seen = new WeakSet<pg.PoolClient>();
  /** The database's defaults are not what we rely on: a fresh snapshot for each statement, and durable commits. */
  #needsBegin: boolean | undefined;

  constructor(config: pg.PoolConfig, max: number) {
    this.#pool = new pg.Pool({ ...config, max });
    // The pool drops an idle connection that fails; a busy one rejects its statement.
    this.#pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  }

  readonly read: Run = (sql, argument) => this.run(READ, sql, argument);

  run(patience: Patience, sql: string, argument?: string): Promise<string> {
    return this.#use(patience, false, (run) => run(sql, argument));
  }

  /** Runs a statement for each argument, in one transaction. With an idle connection, it starts before returning. */
  runEach(patience: Patience, sql: string, each: Series<string, string>): Promise<unknown> {
    return this.#use(patience, false, (_, client) => execute(client, patience.deadline, sql, each));
  }

  transaction<T>(work: (run: Run) => Promise<T>, patience = BULK): Promise<T> {
    return this.#use(patience, true, work);
  }

  /** Waits briefly for running statements, and not at all for a dead socket's goodbye. */
  async close(): Promise<void> {
    const ended = this.#pool.end();
    await Promise.race([ended, sleep(250, undefined, { ref: false })]);
    for (const client of this.#busy) client.connection.stream.destroy();
  }

  async #use<T>(patience: Patience, inTransaction: boolean, work: Work<T>): Promise<T> {
    const since = performance.now();
    for (let pause = 5, tries = 1; ; pause = Math.min(pause * 2, 500), tries++) {
      let client: pg.PoolClient | undefined;
      try {
        const taken = this.#checkOut();
        client = taken instanceof Promise ? await taken : taken;
        const result = await this.#perform(client, patience.deadline, inTransaction, work);
        this.#checkIn(client, false);
        return result;
      } catch (error) {
        if (error instanceof PostriderError) {
          if (client) this.#checkIn(client, true);
          throw error;
        }
        let failure = classify(error, client !== undefined);
        const suspect = failure === 'broken' || failure === 'unavailable';
        if (suspect && client) this.#trusted = new WeakSet();
        if (client) this.#checkIn(client, suspect || inTransaction || this.#needsBegin !== false);
        const repeat = failure === 'broken' && patience.repeatable;
        if (repeat) failure = 'unavailable';
        // A server that takes no more connections may still serve those that are open.
        const retryFor = !client && this.#pool.totalCount > 0 ? WRITE.retryFor : patience.retryFor;
        const patient = performance.now() < since + retryFor || (repeat && tries === 1 && patience.retryFor > 0);
        if (failure !== 'unavailable' || !patient || this.#pool.ending) throw explain(error, failure);
        await sleep(pause);
      }
    }
  }

  async #perform<T>(client: pg.Client, deadline: number, begin: boolean, work: Work<T>): Promise<T> {
    const run: Run = (sql, argument) => execute(client, deadline, sql, argument);
    this.#needsBegin ??=
      (await run(`select current_setting('default_transaction_isolation') <> 'read committed' or ${NOT_DURABLE}`)) ===
      't';
    if (!begin && !this.#needsBegin) return work(run, client);
    await run(BEGIN);
    const result = await work(run, client);
    await run('commit');
    return result;
  }

  #checkOut(): Eventually<pg.PoolClient> {
    return andThen(connect(this.#pool), (client) => {
      if (!this.#seen.has(client)) {
        this.#seen.add(client);
        this.#trusted.add(client);
      }
      if (this.#trusted.has(client)) {
        this.#busy.add(client);
        return client;
      }
      this.#checkIn(client, true);
      return this.#checkOut();
    });
  }

  #checkIn(client: pg.PoolClient, discard: boolean): void {
    this.#busy.delete(client);
    client.release(discard);
    if (discard) client.connection.stream.destroy();
  }
}
