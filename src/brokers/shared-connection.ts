import type { Envelope } from './envelope.js';

/** One connection for publishing. Once lost, it stays lost. */
export interface RelayConnection {
  readonly lost: boolean;
  /** Calls `settle` once: with nothing when the broker has confirmed the message, or else with the verdict. */
  send(envelope: Envelope, settle: (verdict?: Error) => void): void;
  /** Disconnects, without waiting for confirmations. */
  close(): void;
}

/** Keeps one connection for all of a relay's slots, and connects again when it has been lost. */
export class SharedConnection {
  readonly #open: () => Promise<RelayConnection>;
  #opening: Promise<RelayConnection> | undefined;
  #connection: RelayConnection | undefined;

  constructor(open: () => Promise<RelayConnection>) {
    this.#open = open;
  }

  async get(): Promise<RelayConnection> {
    if (this.#connection && !this.#connection.lost) return this.#connection;
    this.close();
    this.#opening ??= this.#open().finally(() => {
      this.#opening = undefined;
    });
    this.#connection = await this.#opening;
    return this.#connection;
  }

  close(): void {
    this.#connection?.close();
    this.#connection = undefined;
  }
}
