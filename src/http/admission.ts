import { LIMITS } from './limits.js';
import { Problem } from './problems.js';

const utf8 = new TextDecoder('utf-8', { fatal: true });

export const overloaded = (): Problem =>
  new Problem('OVERLOADED', 'The server is busy. Nothing was changed: try again shortly.');

/** One request's share of the server. */
export class Seat {
  readonly #admission: Admission;
  readonly #kind: Kind;
  #bytes = 0;

  constructor(admission: Admission, kind: Kind) {
    this.#admission = admission;
    this.#kind = kind;
  }

  /** The body as text. One that is too large is refused before it is read. */
  async read(request: Request): Promise<string> {
    if ((request.headers.get('content-encoding') ?? 'identity') !== 'identity') {
      throw new Problem('UNSUPPORTED_MEDIA_TYPE', 'Send the body uncompressed.');
    }
    const declared = Number(request.headers.get('content-length') ?? Number.NaN);
    const known = declared >= 0 && !request.headers.has('transfer-encoding');
    if (known) this.#reserve(declared);
    const bytes = await (known ? request.arrayBuffer() : this.#gather(request)).catch((error) => {
      throw error instanceof Problem ? error : new Problem('INVALID_DATA', 'The body was cut short.');
    });
    try {
      return utf8.decode(bytes);
    } catch {
      throw new Problem('INVALID_DATA', 'The body is not UTF-8 text. Send bytes as base64 in a JSON string.');
    }
  }

  leave(): void {
    this.#admission.buffered -= this.#bytes;
    this.#admission.seated[this.#kind]--;
  }

  async #gather({ body }: Request): Promise<Uint8Array> {
    const chunks: Uint8Array[] = [];
    // Cancelling the stream would close the connection before the refusal is sent.
    for await (const chunk of body?.values({ preventCancel: true }) ?? []) {
      this.#reserve(chunk.length);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  #reserve(bytes: number): void {
    if (this.#bytes + bytes > LIMITS.body) {
      throw new Problem('TOO_LARGE', `A body may be at most ${LIMITS.body / 1_048_576} MiB. Send less at a time.`);
    }
    if (this.#admission.buffered + bytes > LIMITS.buffered) throw overloaded();
    this.#admission.buffered += bytes;
    this.#bytes += bytes;
  }
}

type Kind = 'requests' | 'claims';

/** Bounds the requests in progress and their bodies. Waiting claims are counted apart, so they crowd out nothing. */
export class Admission {
  readonly seated: Record<Kind, number> = { requests: 0, claims: 0 };
  buffered = 0;

  enter(kind: Kind): Seat {
    if (this.seated[kind] >= LIMITS[kind]) {
      if (kind === 'requests') throw overloaded();
      throw new Problem(
        'TOO_MANY_CLAIMS',
        `${LIMITS.claims} claims are waiting already. Use fewer, with a larger limit.`,
      );
    }
    this.seated[kind]++;
    return new Seat(this, kind);
  }
}
