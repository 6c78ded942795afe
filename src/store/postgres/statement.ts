import type { Duplex } from 'node:stream';
import type pg from 'pg';
import type { Series } from '../store.js';

/** A statement's deadline grows by a millisecond for this many characters of its arguments. */
const SLOWEST_UPLOAD = 500;

type Arguments = string | Series<string, string> | undefined;
type Callback = (error: Error | null, results: string[]) => void;

/**
 * A query for a `pg` client that gives the first column of each row, as text, and so spares describing and parsing a
 * result. With a series of arguments it runs once for each, in one transaction and one round trip.
 */
export class Statement {
  readonly text: string;
  /** Unnamed, but saying so keeps OpenTelemetry from swapping it for a copy with a comment. */
  readonly name = '';
  /** `pg` and its tracers replace this with their own. */
  callback: Callback;
  /** How many characters of arguments have been sent. */
  size = 0;
  readonly #given: Arguments;
  readonly #results: string[] = [];

  constructor(text: string, given: Arguments, callback: Callback) {
    this.text = text;
    this.#given = given;
    this.callback = callback;
  }

  submit(connection: pg.Connection): void {
    const given = this.#given;
    if (given === undefined) {
      connection.query(this.text);
      return;
    }
    // A user's own kind of socket may have no cork.
    const stream: Partial<Duplex> = connection.stream;
    stream.cork?.();
    connection.parse({ name: this.name, text: this.text, types: [] }, true);
    if (typeof given === 'string') this.#run(connection, given);
    else {
      for (const argument of given) {
        this.#run(connection, argument);
        connection.flush();
        stream.uncork?.();
        stream.cork?.();
      }
    }
    connection.sync();
    stream.uncork?.();
  }

  handleRowDescription(): void {}

  handleDataRow({ fields }: { fields: (string | null)[] }): void {
    const result = fields[0] ?? '';
    if (typeof this.#given === 'object') this.#given.answer(this.#results.length, result);
    this.#results.push(result);
  }

  handleCommandComplete(): void {}

  handleError(error: Error): void {
    this.callback(error, []);
  }

  handleReadyForQuery(): void {
    this.callback(null, this.#results);
  }

  #run(connection: pg.Connection, argument: string): void {
    connection.bind({ values: [argument] }, true);
    connection.execute({}, true);
    this.size += argument.length;
  }
}

/** Runs a statement, destroying the socket if no answer comes in time: a dead one would wait for ever. */
export function execute(client: pg.Client, deadline: number, text: string, given?: Arguments): Promise<string[]> {
  return new Promise((resolve, reject) => {
    let check: NodeJS.Immediate | undefined;
    const statement = new Statement(text, given, (error, results) => {
      clearTimeout(timer);
      clearImmediate(check);
      if (error) reject(error);
      else resolve(results);
    });
    const giveUp = (): void => void client.connection.stream.destroy(new Error(`no answer within ${deadline} ms`));
    let timer = setTimeout(() => {
      // An answer that arrived while the event loop was blocked is read before the verdict.
      timer = setTimeout(() => (check = setImmediate(giveUp)), statement.size / SLOWEST_UPLOAD);
    }, deadline);
    client.query(statement);
  });
}
