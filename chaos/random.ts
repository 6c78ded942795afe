import { createHash } from 'node:crypto';

/** A stream of numbers that depends only on its seed. */
export class Random {
  readonly #seed: string;
  #block = Buffer.alloc(0);
  #drawn = 0;

  constructor(seed: string) {
    this.#seed = seed;
  }

  /** A whole number from `low` to `high`, both included. */
  between(low: number, high: number): number {
    const offset = (this.#drawn++ % 16) * 4;
    if (offset === 0) this.#block = createHash('sha512').update(`${this.#seed} ${this.#drawn}`).digest();
    return low + Math.floor((this.#block.readUInt32BE(offset) / 2 ** 32) * (high - low + 1));
  }

  percent(chance: number): boolean {
    return this.between(1, 100) <= chance;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)]!;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const rest = [...items];
    return items.map(() => rest.splice(this.between(0, rest.length - 1), 1)[0]!);
  }
}
