/**
 * Weighted fair queueing over slot time. Each lane has an account among those of its queue, and each queue one among
 * those of its worker. Whichever has used least for its weight goes first.
 */

/** An account that uses less than its share saves up for at most this many more slots. */
const MOST_CREDIT = 4;

/** The accounts that share something between them. */
export class Ledger {
  /** What an account that has had exactly its share has used. It is where a newcomer starts, so idleness earns nothing. */
  virtualTime = 0;
  /** Of the accounts that are active. */
  count = 0;
  totalWeight = 0;
  /** The slot time of a recent attempt. */
  typicalCost = 0;
  /** Counts starts, which break ties in favour of whoever has waited longest. */
  turns = 0;
}

/** The slot time that a lane or a queue has used. */
export class Account {
  /** Slots that it holds, running or not. */
  held = 0;
  /** Its place in line: the lower, the sooner. */
  key = 0;
  turn = 0;
  readonly #ledger: Ledger;
  #weight = 1;
  #active = false;
  #running = 0;
  /** Slot time in milliseconds, divided by the weight. */
  #used = Number.NEGATIVE_INFINITY;
  #chargedAt = 0;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  get weight(): number {
    return this.#weight;
  }

  set weight(weight: number) {
    if (this.#active) this.#ledger.totalWeight += weight - this.#weight;
    this.#weight = weight;
  }

  get active(): boolean {
    return this.#active;
  }

  /**
   * With a `headStart` it goes before those that have a backlog, unless it has had more than its share already. It
   * starts no later than `next`, a quick account that waits: those save up credit while slow ones hold the slots.
   */
  activate(headStart: boolean, next: Account | undefined): void {
    const ledger = this.#ledger;
    this.#active = true;
    const start = ledger.virtualTime - (headStart ? 2 * ledger.typicalCost : 0);
    const outranked = next !== undefined && next.#used < start && this.#used <= ledger.virtualTime;
    this.#used = outranked ? next.#used : Math.max(this.#used, start);
    this.turn = ledger.turns++;
    ledger.count++;
    ledger.totalWeight += this.#weight;
  }

  deactivate(): void {
    const ledger = this.#ledger;
    this.#active = false;
    // Sums of fractions drift, so the total starts afresh whenever it can.
    ledger.totalWeight = --ledger.count === 0 ? 0 : ledger.totalWeight - this.#weight;
  }

  /** Forgets both debt and credit. */
  reset(): void {
    this.#used = this.#ledger.virtualTime;
  }

  /** It has been given a slot. `outright` means that it went before all the others, which brings the ledger up to it. */
  acquire(outright: boolean): void {
    this.held++;
    this.turn = this.#ledger.turns++;
    if (outright) this.#ledger.virtualTime = Math.max(this.#ledger.virtualTime, this.#used);
  }

  /** Charges for the time until `now` and for `extra`, and then counts `started` more attempts as running. */
  charge(now: number, started: number, extra: number, lookahead: number): void {
    const ledger = this.#ledger;
    const cost = this.#running * (now - this.#chargedAt) + extra;
    this.#chargedAt = now;
    this.#running += started;
    ledger.virtualTime += cost / ledger.totalWeight;
    this.#used = Math.max(this.#used + cost / this.#weight, ledger.virtualTime - MOST_CREDIT * lookahead);
  }

  /** A slot cannot be taken back, so each that it holds counts as if it had already run for `lookahead`. */
  updateKey(lookahead: number): void {
    this.key = this.#used + (this.held * lookahead) / this.#weight;
  }
}

export type Place = Pick<Account, 'key' | 'turn'>;

export function goesBefore(a: Place, b: Place): boolean {
  return a.key < b.key || (a.key === b.key && a.turn < b.turn);
}
