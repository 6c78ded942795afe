import { randomUUID } from 'node:crypto';
import type pg from 'pg';
import type { PostgresTransaction } from '../../api/transaction.js';
import { type Fields, isDirect, Statement } from './statement.js';

/** Two copies of this package must not run each other's statement. */
const NAME = `postrider-${randomUUID()}`;
const FORGETS = /^(DISCARD ALL|DEALLOCATE)/;

/** A transaction that can be told which of its statements is worth preparing. */
export interface Preparing extends PostgresTransaction {
  call(before: string, argument: string, after: string, prepare?: boolean): Promise<string>;
  /** Calls back once it has committed or rolled back, if its client tells. */
  onEnd?(callback: () => void): void;
}

/** The caller's `pg` client. It keeps one statement prepared, unless a pooler stands in between, which gains a tenth. */
export class CallerClient implements Preparing {
  static readonly #known = new WeakMap<pg.Client, CallerClient>();
  readonly #client: pg.Client;
  #direct: boolean | undefined;
  #prepared: string | undefined;
  readonly #onEnd: (() => void)[] = [];

  private constructor(client: pg.Client) {
    this.#client = client;
    CallerClient.#known.set(client, this);
    client.connection.on('commandComplete', ({ text }: { text: string }) => {
      if (FORGETS.test(text)) this.#prepared = undefined;
    });
    client.on('drain', () => {
      if (client.getTransactionStatus() === 'I') for (const callback of this.#onEnd.splice(0)) callback();
    });
  }

  static of(client: pg.Client): CallerClient {
    return CallerClient.#known.get(client) ?? new CallerClient(client);
  }

  onEnd(callback: () => void): void {
    this.#onEnd.push(callback);
  }

  call(before: string, argument: string, after: string, prepare = false): Promise<string> {
    const probing = prepare && this.#direct === undefined;
    const text = `${before}$1${after}${probing ? ', pg_backend_pid()' : ''}`;
    return new Promise((resolve, reject) => {
      const statement = new Statement(text, argument, (error, rows) => {
        if (error) {
          this.#prepared = undefined;
          return reject(error);
        }
        const [result, backend] = rows[0] as Fields;
        if (probing) this.#direct = isDirect(this.#client, backend);
        resolve(result!);
      });
      if (prepare && this.#direct) statement.parse = this.#parseOnce;
      this.#client.query(statement);
    });
  }

  readonly #parseOnce: Statement['parse'] = (connection, text) => {
    if (this.#prepared !== text) {
      connection.close({ type: 'S', name: NAME }, true);
      connection.parse({ name: NAME, text, types: [] }, true);
      this.#prepared = text;
    }
    return NAME;
  };
}
