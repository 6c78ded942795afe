import type { IncomingHttpHeaders } from 'node:http';
import { setImmediate } from 'node:timers';
import type { Dispatcher } from 'undici';
import type { Delivery } from '../../api/delivery.js';
import { Deadline } from '../deadline.js';

/** The status decides; the rest of a reply is only for the history, and gets this many bytes and milliseconds. */
const MOST_BYTES = 16_384;
const BODY_PATIENCE = 1000;
/** What an interim (1xx) reply counts for, so that these too are bounded. */
const INTERIM_BYTES = 1024;

/** The start of a reply. */
export interface Answer {
  status: number;
  retryAfter: string | undefined;
  text: string;
}

/** Why there was no reply, and whether the request had begun to leave. */
export interface NoAnswer {
  error: Error;
  connected: boolean;
}

/** One request's side of undici's `dispatch`, which, unlike `request`, lets a caller leave while still connecting. */
export class Exchange implements Dispatcher.DispatchHandler {
  /** Replies are passed on together, after all that can be read: each step's code then stays in the processor's cache. */
  static readonly #ended: Exchange[] = [];
  readonly #deadline: Deadline;
  readonly #resolve: (reply: Answer | NoAnswer) => void;
  #controller: Dispatcher.DispatchController | undefined;
  #status = 0;
  #retryAfter: string | undefined;
  readonly #chunks: Buffer[] = [];
  #size = 0;
  #stopped: Error | undefined;

  constructor(timeout: number, delivery: Delivery, resolve: (reply: Answer | NoAnswer) => void) {
    this.#deadline = new Deadline(timeout, delivery, (reason) => this.#stop(reason));
    this.#resolve = resolve;
  }

  static #finishEnded(): void {
    for (const exchange of Exchange.#ended.splice(0)) exchange.#finish();
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#stopped) controller.abort(this.#stopped);
  }

  onResponseStart(_: unknown, status: number, headers: IncomingHttpHeaders): void {
    if (status < 200) {
      this.#count(INTERIM_BYTES);
      return;
    }
    this.#status = status;
    this.#retryAfter = headers['retry-after']?.toString();
    this.#deadline.shorten(BODY_PATIENCE);
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#count(chunk.length);
  }

  onResponseEnd(): void {
    if (Exchange.#ended.push(this) === 1) setImmediate(Exchange.#finishEnded);
  }

  onResponseError(_: unknown, error: Error): void {
    this.#finish(error);
  }

  #count(bytes: number): void {
    this.#size += bytes;
    if (this.#size > MOST_BYTES) this.#stop(new Error('The reply is too long'));
  }

  #stop(reason: Error): void {
    this.#stopped = reason;
    this.#finish(reason);
    this.#controller?.abort(reason);
  }

  #finish(error?: Error): void {
    this.#deadline.clear();
    const body = this.#chunks.length === 1 ? this.#chunks[0]! : Buffer.concat(this.#chunks);
    this.#resolve(
      this.#status
        ? { status: this.#status, retryAfter: this.#retryAfter, text: body.toString('utf8', 0, MOST_BYTES) }
        : { error: error!, connected: this.#controller !== undefined },
    );
  }
}
