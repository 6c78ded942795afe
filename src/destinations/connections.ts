/** A pool of connections that opens on first use, and again after it was closed, as a handler's must. */
export class Connections<Pool> {
  readonly #open: () => Pool;
  readonly #shut: (pool: Pool) => unknown;
  #current: { pool: Pool; users: number } | undefined;

  constructor(open: () => Pool, shut: (pool: Pool) => unknown) {
    this.#open = open;
    this.#shut = shut;
  }

  /** Runs `work` with the pool. */
  async use<Result>(work: (pool: Pool) => Promise<Result>): Promise<Result> {
    this.#current ??= { pool: this.#open(), users: 0 };
    const held = this.#current;
    held.users++;
    try {
      return await work(held.pool);
    } finally {
      if (--held.users === 0 && held !== this.#current) this.#shut(held.pool);
    }
  }

  /** Closes the pool: now, or when another worker that shares the handler has finished what it began. */
  close(): void {
    if (this.#current?.users === 0) this.#shut(this.#current.pool);
    this.#current = undefined;
  }
}
