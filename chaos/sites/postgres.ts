import { type Postgres, query, startPostgres } from '../../test/support/postgres.js';
import { type FaultyProxy, startProxy } from '../../test/support/proxy.js';
import { TABLES } from '../application/business.js';
import { CANARY } from '../workload.js';
import type { Site } from './site.js';

/** A cluster of its own, with durable settings, that each process reaches through a proxy of its own. */
export class PostgresSite implements Site {
  readonly proxies = new Map<string, FaultyProxy>();
  #standby: Postgres | undefined;

  private constructor(public primary: Postgres) {}

  static async start(): Promise<PostgresSite> {
    const primary = await startPostgres();
    await query(primary.url, TABLES);
    return new PostgresSite(primary);
  }

  get database(): string {
    return this.primary.url;
  }

  async addProxy(label: string): Promise<string> {
    const proxy = await startProxy(this.database);
    this.proxies.set(label, proxy);
    return proxy.url;
  }

  async addStandby(): Promise<void> {
    this.#standby = await this.primary.startStandby();
    // Once it has confirmed one commit, it also has those that were made before it became synchronous.
    await query(this.database, 'create table confirmed (); drop table confirmed');
  }

  /** Crashes the primary, promotes the standby and sends new connections there. */
  async failOver(): Promise<void> {
    await this.primary.crash();
    this.primary = this.#standby!;
    this.#standby = undefined;
    // Processes meet it while it is still read-only.
    for (const proxy of this.proxies.values()) proxy.retarget(this.database);
    await this.primary.promote();
  }

  async inspect() {
    const column = async (sql: string) =>
      (await query(this.database, sql)).map((row) => Object.values(row)[0] as string);
    const leaks: string[] = [];
    for (const table of await column('select relid::regclass::text from pg_stat_user_tables')) {
      const found = await column(`select 1 from ${table} entire where entire::text like '%${CANARY}%' limit 1`);
      if (found.length > 0) leaks.push(table);
    }
    return {
      leaks,
      orders: await column('select ref from orders'),
      payments: await column('select ref from payments'),
    };
  }

  async close(): Promise<void> {
    for (const proxy of this.proxies.values()) await proxy.close();
    await this.#standby?.destroy();
    await this.primary.destroy();
  }
}
