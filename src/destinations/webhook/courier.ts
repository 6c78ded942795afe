import { Agent, type buildConnector } from 'undici';
import type { Delivery } from '../../api/delivery.js';
import { Outage, RetryAfter } from '../../api/verdicts.js';
import { outsideId, redact } from '../attempt.js';
import { Connections } from '../connections.js';
import { type Answer, Exchange, type NoAnswer } from './exchange.js';
import { NotPublic } from './guard.js';
import { type SigningKey, sign } from './signature.js';
import type { Target } from './target.js';

const SHORTEST_WAIT = 1000;
const LONGEST_WAIT = 3_600_000;
const EXCERPT = 200;

/** The receiver answered 410: it wants nothing more. */
export class Gone extends Error {}

/** The start of the latest body. Formatting a time is slow, and messages published together share theirs. */
let latest = { topic: '', time: 0, start: '' };

/** The stored JSON goes in untouched, so every attempt sends the same bytes and no number loses digits. */
function bodyOf({ topic, publishedAt, json }: Delivery): string {
  const time = publishedAt.getTime();
  if (latest.topic !== topic || latest.time !== time) {
    latest = {
      topic,
      time,
      start: `{"type":${JSON.stringify(topic)},"timestamp":"${publishedAt.toISOString()}","data":`,
    };
  }
  return `${latest.start}${json}}`;
}

function describe({ status, text }: Answer, { credentials }: Target): string {
  const excerpt = redact(text, credentials)
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .slice(0, EXCERPT)
    .toWellFormed();
  const redirect = status >= 300 && status < 400 ? ' (redirects are not followed)' : '';
  return `HTTP ${status}${redirect}${excerpt && `: ${excerpt}`}`;
}

function refusal({ status, retryAfter = '' }: Answer, line: string): Error {
  if (status === 410) return new Gone(line);
  // `Date.parse` finds a date in nearly anything; HTTP's begin with the day's name.
  const date = /^[a-z]{3}/i.test(retryAfter) ? Date.parse(retryAfter) : Number.NaN;
  const wait = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : date - Date.now();
  if (Number.isNaN(wait)) return new Error(line);
  return new RetryAfter(Math.min(Math.max(wait, SHORTEST_WAIT), LONGEST_WAIT), line);
}

function failure({ error, connected }: NoAnswer, { origin }: Target): Error {
  if (connected || error instanceof NotPublic) return error;
  // When several addresses were tried, the error has only a code.
  return new Outage(`Cannot connect to ${origin}: ${error.message || (error as NodeJS.ErrnoException).code}`);
}

/** Posts deliveries as Standard Webhooks, over connections that it keeps alive. */
export class Courier {
  readonly #connections: Connections<Agent>;
  readonly #timeout: number;

  constructor(timeout: number, connect?: buildConnector.connector) {
    // Our one deadline stands in for undici's own.
    const options = { connect, headersTimeout: 0, bodyTimeout: 0, keepAliveMaxTimeout: 60_000 };
    this.#connections = new Connections(
      () => new Agent(options),
      (agent) => agent.destroy(),
    );
    this.#timeout = timeout;
  }

  /** Returns on a 2xx, and otherwise throws the verdict, or `Gone`. */
  async post(delivery: Delivery, target: Target, keys: readonly SigningKey[]): Promise<void> {
    // Deliveries that start together take each step together, which keeps its code in the processor's cache.
    await undefined;
    const id = outsideId(delivery);
    const timestamp = String(Math.floor(Date.now() / 1000));
    const { body, signature } = sign(keys, id, timestamp, bodyOf(delivery));
    const headers = [
      ...target.headers,
      'webhook-id',
      id,
      'webhook-timestamp',
      timestamp,
      'webhook-signature',
      signature,
    ];
    const request = { origin: target.origin, path: target.path, method: 'POST', headers, body };
    await undefined;
    const loan = this.#connections.borrow();
    // `dispatch` throws nothing: it tells the exchange.
    const reply = await new Promise<Answer | NoAnswer>((resolve) =>
      loan.pool.dispatch(request, new Exchange(this.#timeout, delivery, resolve)),
    );
    this.#connections.giveBack(loan);
    if ('error' in reply) {
      delivery.signal.throwIfAborted();
      throw failure(reply, target);
    }
    const line = describe(reply, target);
    if (reply.status >= 300) throw refusal(reply, line);
    delivery.note(line);
  }

  /** Closes the connections. The next request opens new ones. */
  close(): void {
    this.#connections.close();
  }
}
