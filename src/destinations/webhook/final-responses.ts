import type { Socket } from 'node:net';
import { Duplex } from 'node:stream';

const NOTHING = Buffer.alloc(0);
const STATUS_END = 'HTTP/1.1 100'.length;
/** Every 1xx status but 101, which no final response follows. */
const INTERIM = /^HTTP\/1\.[01] 1(?!01)\d\d/;
const FINAL = /^HTTP\/1\.[01] ([2-9]\d\d)/;
const MOST_INTERIM_BYTES = 16_384;

const statuses = new WeakMap<Error, number>();

/** The status of the reply that this error cut short. undici gives none for a reply whose headers it cannot read. */
export function statusBefore(error: Error): number | undefined {
  return statuses.get(error);
}

/**
 * A connection that drops interim (1xx) responses, and passes everything else on.
 *
 * A server may send `100 Continue` unasked (RFC 9110, 15.2), and undici hangs up on that. `node:http` would take it, but
 * costs 60 µs of processor time for a request, where undici costs 33 µs, or 36 µs with this.
 */
export class FinalResponses extends Duplex {
  readonly #socket: Socket;
  /** What has come since the last request, while that may still be an interim response. */
  #pending: Buffer | undefined;
  #dropped = 0;
  /** The start of the final response to the last request. */
  #start = '';

  constructor(socket: Socket) {
    super({ allowHalfOpen: false, decodeStrings: false });
    this.#socket = socket
      .on('data', (chunk: Buffer) => this.#receive(chunk))
      .on('end', () => this.push(null))
      .on('error', (error) => this.destroy(error));
  }

  /** undici calls these two, so that an idle connection keeps no process alive. */
  ref(): void {
    this.#socket.ref();
  }

  unref(): void {
    this.#socket.unref();
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _writev(parts: { chunk: Buffer | string; encoding: BufferEncoding }[], done: () => void): void {
    this.#pending ??= NOTHING;
    this.#dropped = 0;
    this.#start = '';
    this.#socket.cork();
    for (const { chunk, encoding } of parts) this.#socket.write(chunk, encoding);
    this.#socket.uncork();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    const status = FINAL.exec(this.#start)?.[1];
    if (error && status) statuses.set(error, Number(status));
    this.#socket.destroy();
    done(error);
  }

  #receive(chunk: Buffer): void {
    const bytes = this.#pending?.length ? Buffer.concat([this.#pending, chunk]) : chunk;
    const final = this.#pending ? this.#dropInterim(bytes) : bytes;
    if (final && !this.push(final)) this.#socket.pause();
  }

  /** Gives the start of the final response, once that has come. */
  #dropInterim(bytes: Buffer): Buffer | undefined {
    this.#pending = bytes;
    while (INTERIM.test(this.#pending.toString('latin1', 0, STATUS_END))) {
      const text = this.#pending.toString('latin1', 0, MOST_INTERIM_BYTES);
      const length = /^.*?\n\r?\n/s.exec(text)?.[0].length;
      if (this.#dropped + (length ?? text.length) >= MOST_INTERIM_BYTES) {
        return void this.destroy(new Error('The reply is too long'));
      }
      if (length === undefined) return undefined;
      this.#dropped += length;
      this.#pending = this.#pending.subarray(length);
    }
    const final = this.#pending;
    if (final.length < STATUS_END) return undefined;
    this.#pending = undefined;
    this.#start = final.toString('latin1', 0, STATUS_END);
    return final;
  }
}
