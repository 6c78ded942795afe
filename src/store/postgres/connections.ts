import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { PostriderError } from '../../errors.js';
import { classify, explain } from './failures.js';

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

/** Every value stays text, whatever parsers the application has installed. */
const AS_TEXT = { getTypeParser: () => (text: string) => text } as pg.CustomTypesConfig;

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
  };
}

/** Runs a statement, destroying the socket if no answer comes in time: a dead one would wait for ever. */
export async function query(client: pg.Client, deadline: number, text: string, argument?: string): Promise<string> {
  let check: NodeJS.Immediate | undefined;
  const giveUp = (): void => void client.connection.stream.destroy(new Error(`no answer within ${deadline} ms`));
  // An answer that arrived while the event loop was blocked is read before the verdict.
  const timer = setTimeout(() => (check = setImmediate(giveUp)), deadline);
  try {
    const values = argument === undefined ? [] : [argument];
    const result = await client.query<[string]>({ text, values, rowMode: 'array', types: AS_TEXT });
    return result.rows?.[0]?.[0] ?? '';
  } finally {
    clearTimeout(timer);
    clearImmediate(check);
  }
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

  transaction<T>(work: (run: Run) => Promise<T>, patience = BULK): Promise<T> {
    return this.#use(patience, true, work);
  }

  /** Waits briefly for running statements, and not at all for a dead socket's goodbye. */
  async close(): Promise<void> {
    const ended = this.#pool.end();
    await Promise.race([ended, sleep(250, undefined, { ref: false })]);
    for (const client of this.#busy) client.connection.stream.destroy();
  }

  async #use<T>(patience: Patience, inTransaction: boolean, work: (run: Run) => Promise<T>): Promise<T> {
    const since = performance.now();
    for (let pause = 5, tries = 1; ; pause = Math.min(pause * 2, 500), tries++) {
      let client: pg.PoolClient | undefined;
      try {
        client = await this.#checkOut();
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

  async #perform<T>(client: pg.Client, deadline: number, begin: boolean, work: (run: Run) => Promise<T>): Promise<T> {
    const run: Run = (sql, argument) => query(client, deadline, sql, argument);
    this.#needsBegin ??=
      (await run(`select current_setting('default_transaction_isolation') <> 'read committed' or ${NOT_DURABLE}`)) ===
      't';
    if (!begin && !this.#needsBegin) return work(run);
    await run(BEGIN);
    const result = await work(run);
    await run('commit');
    return result;
  }

  async #checkOut(): Promise<pg.PoolClient> {
    for (;;) {
      const client = await this.#pool.connect();
      if (!this.#seen.has(client)) {
        this.#seen.add(client);
        this.#trusted.add(client);
      }
      if (this.#trusted.has(client)) {
        this.#busy.add(client);
        return client;
      }
      this.#checkIn(client, true);
    }
  }

  #checkIn(client: pg.PoolClient, discard: boolean): void {
    this.#busy.delete(client);
    client.release(discard);
    if (discard) client.connection.stream.destroy();
  }
}
