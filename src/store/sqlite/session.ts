import type BetterSqlite3 from 'better-sqlite3';
import type { StoreOptions } from '../store.js';

export type Handle = BetterSqlite3.Database;

/** Cached statements on one handle, ours or a caller's. In their SQL, `$name` is a table or index with its prefix. */
export class Session {
  readonly handle: Handle;
  /** Set when a secret has been deleted, until the write-ahead log has been emptied of it. */
  erased = false;
  readonly options: StoreOptions;
  readonly #statements = new Map<string, BetterSqlite3.Statement>();
  #hasMatches = false;

  constructor(handle: Handle, options: StoreOptions) {
    this.handle = handle;
    this.options = options;
  }

  realNow(): number {
    return this.value<number>(`select cast(round(unixepoch('subsec') * 1000) as integer)`)!;
  }

  now(): number {
    return this.options.now() ?? this.realNow();
  }

  /** The latest due time that has surely come: the real clock is rounded down, so a timer waits out its millisecond. */
  dueBy(now: number): number {
    return this.options.now() === null ? now - 1 : now;
  }

  statement(sql: string): BetterSqlite3.Statement {
    let statement = this.#statements.get(sql);
    if (!statement) {
      if (sql.includes('$matches(')) this.#defineMatches();
      statement = this.handle.prepare(sql.replaceAll('$', `${this.options.schema}_`)).safeIntegers(false);
      this.#statements.set(sql, statement);
    }
    return statement;
  }

  /** Gives the number of rows changed. */
  run(sql: string, ...values: unknown[]): number {
    return this.statement(sql).run(...values).changes;
  }

  rows<T>(sql: string, ...values: unknown[]): T[] {
    return this.statement(sql).all(...values) as T[];
  }

  tuples<T extends unknown[]>(sql: string, ...values: unknown[]): T[] {
    return this.statement(sql)
      .raw()
      .all(...values) as T[];
  }

  value<T>(sql: string, ...values: unknown[]): T | undefined {
    return (
      (this.statement(sql)
        .pluck()
        .get(...values) as T | null) ?? undefined
    );
  }

  /** Runs a write that may delete or move a secret so that it zeroes the space it frees, on a caller's handle too. */
  shredding<T>(write: () => T): T {
    const before = Number(this.handle.pragma('secure_delete', { simple: true }));
    if (before === 1) return write();
    this.handle.pragma('secure_delete = on');
    try {
      return write();
    } finally {
      this.handle.pragma(`secure_delete = ${before === 2 ? 'fast' : 'off'}`);
    }
  }

  /** SQLite has no regular expressions of its own. A caller's handle gets the function only if a filter needs it. */
  #defineMatches(): void {
    if (this.#hasMatches) return;
    let last = { source: '', expression: /(?:)/ };
    this.handle.function(`${this.options.schema}_matches`, { deterministic: true }, (text: string, source: string) => {
      if (source !== last.source) last = { source, expression: new RegExp(source, 's') };
      return Number(last.expression.test(text));
    });
    this.#hasMatches = true;
  }
}
