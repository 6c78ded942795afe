import type { Envelope } from './envelope.js';

/** One connection for publishing. Once lost, it stays lost. */
export interface Link {
  readonly lost: boolean;
  /** Calls `settle` once: with nothing when the broker has confirmed the message, or else with the verdict. */
  send(envelope: Envelope, settle: (verdict?: Error) => void): void;
  /** Hangs up, without waiting for confirmations. */
  close(): void;
}

/** Keeps one link for all of a relay's slots, and dials again when it has been lost. */
export class Line {
  readonly #dial: () => Promise<Link>;
  #dialling: Promise<Link> | undefined;
  #link: Link | undefined;

  constructor(dial: () => Promise<Link>) {
    this.#dial = dial;
  }

  async link(): Promise<Link> {
    if (this.#link && !this.#link.lost) return this.#link;
    this.close();
    this.#dialling ??= this.#dial().finally(() => {
      this.#dialling = undefined;
    });
    this.#link = await this.#dialling;
    return this.#link;
  }

  close(): void {
    this.#link?.close();
    this.#link = undefined;
  }
}
