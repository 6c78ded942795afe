/** One use of a pool. */
interface Loan<Pool> {
  readonly pool: Pool;
  users: number;
}

/** A pool of connections that opens on first use, and again after it was closed, as a handler's must. */
export class Connections<Pool> {
  readonly #open: () => Pool;
  readonly #shut: (pool: Pool) => unknown;
  #current: Loan<Pool> | undefined;

  constructor(open: () => Pool, shut: (pool: Pool) => unknown) {
    this.#open = open;
    this.#shut = shut;
  }

  /** Runs `work` with the pool. */
  async use<Result>(work: (pool: Pool) => Promise<Result>): Promise<Result> {
    const loan = this.borrow();
    try {
      return await work(loan.pool);
    } finally {
      this.giveBack(loan);
    }
  }

  /** The pool stays open until it is given back. */
  borrow(): Loan<Pool> {
    this.#current ??= { pool: this.#open(), users: 0 };
    this.#current.users++;
    return this.#current;
  }

  giveBack(loan: Loan<Pool>): void {
    if (--loan.users === 0 && loan !== this.#current) this.#shut(loan.pool);
  }

  /** Closes the pool: now, or when another worker that shares the handler has finished what it began. */
  close(): void {
    if (this.#current?.users === 0) this.#shut(this.#current.pool);
    this.#current = undefined;
  }
}
