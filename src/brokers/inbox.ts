import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import type { Delivery } from '../api/delivery.js';
import { GiveUp } from '../api/verdicts.js';
import { PostriderError } from '../errors.js';
import type { Postrider } from '../postrider.js';
import { type Arrival, messageOf } from './arrival.js';

/** The queue, and the topic, of messages from a broker that could not be published. */
export const UNREADABLE = 'postrider/unreadable';

/** As base64, this many bytes fit in a message. */
const PART = 512 * 1024;

/** An arrival as the data of a message. One that is too large has `parts` in place of its body. */
type SetAside = Omit<Arrival, 'body'> & { text?: string; base64?: string; part?: number; parts?: number };

/** Whether a publish failed for what it held, and so would fail again. */
function isRefusal(error: unknown): error is PostriderError {
  return error instanceof PostriderError && /^INVALID_|^TOO_LARGE$/.test(error.code);
}

/** Stores what arrives from a broker: as a message if it can be read, and otherwise as a dead letter. */
export class Inbox {
  readonly #post: Postrider;

  constructor(post: Postrider) {
    this.#post = post;
  }

  /** Commits arrivals in their order. It throws only if the store fails, and is then safe to repeat. */
  async store(arrivals: Arrival[]): Promise<void> {
    if (arrivals.length === 0) return;
    try {
      await this.#post.publishMany(arrivals.map(messageOf));
    } catch (error) {
      if (!isRefusal(error)) throw error;
      if (arrivals.length === 1) return this.#setAside(arrivals[0]!);
      // Halving finds the culprit in few commits.
      await this.store(arrivals.slice(0, arrivals.length >> 1));
      await this.store(arrivals.slice(arrivals.length >> 1));
    }
  }

  /** Handles what was set aside by reading it again: it dies with the reason, or a redrive lets it in after all. */
  async reread({ data }: Delivery): Promise<void> {
    const { text, base64, parts, ...known } = data as SetAside;
    if (parts) throw new GiveUp(`A message from ${known.source} is over 1 MiB. Its body is kept in ${parts} parts.`);
    const body = text === undefined ? Buffer.from(base64 ?? '', 'base64') : Buffer.from(text);
    try {
      const { topic, data, ...options } = messageOf({ ...known, body });
      await this.#post.publish(topic, data, options);
    } catch (error) {
      throw isRefusal(error) ? new GiveUp(error.message) : error;
    }
  }

  async #setAside({ body, ...known }: Arrival): Promise<void> {
    const { id, source, topic } = known;
    const keep = (record: Partial<SetAside>): Promise<unknown> =>
      this.#post.publish(UNREADABLE, record, {
        queue: UNREADABLE,
        key: id,
        idempotencyKey: createHash('sha256').update(`${source} ${known.tenant} ${id} ${record.part}`).digest('hex'),
      });
    try {
      await keep({ ...known, ...(isUtf8(body) ? { text: body.toString() } : { base64: body.toString('base64') }) });
    } catch (error) {
      if (!isRefusal(error) || error.code !== 'TOO_LARGE') throw error;
      const parts = Math.ceil(body.length / PART);
      await keep({ ...known, parts });
      for (let part = 1; part <= parts; part++) {
        await keep({ id, source, topic, part, parts, base64: body.toString('base64', (part - 1) * PART, part * PART) });
      }
    }
  }
}
