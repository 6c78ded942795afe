import type { Delivery } from '../api/delivery.js';
import type { Transaction } from '../api/transaction.js';
import type { Contents } from '../delivering/screening.js';
import { PostriderError } from '../errors.js';
import { andThen, type Eventually } from '../eventually.js';
import { deliveryId } from '../ids.js';
import { type Circumstances, decide } from '../policy/outcomes.js';
import { presentable } from '../policy/text.js';
import { readProgress } from '../policy/trail.js';
import { encode } from '../publishing/json.js';
import type { Queue } from '../queues/queue.js';
import { join, within } from '../transactions.js';
import type { Crew } from './crew.js';
import type { Taken } from './stock.js';

const LARGEST_PROGRESS = 16_384;

/** What a worker knows of a delivery during one attempt, apart from what the handler sees. */
export class Handed {
  readonly taken: Taken;
  readonly delivery: Delivery & { data: unknown };
  /** The handler has called `complete`, so the store knows better than we do how the attempt went. */
  completed = false;
  over = false;
  /** It was ended by a lost lease, and no outcome has been recorded for it. */
  orphaned = false;
  readonly #crew: Crew;
  readonly #queue: Queue;
  #controller: AbortController | undefined;
  #note: string | undefined;

  constructor(crew: Crew, queue: Queue, taken: Taken, contents: Contents) {
    this.#crew = crew;
    this.#queue = queue;
    this.taken = taken;
    this.delivery = new HandedDelivery(this, queue.name, contents) as Delivery;
  }

  get watched(): boolean {
    return this.#controller !== undefined;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  abort(reason: Error): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
  }

  note(text: string): void {
    const { secret } = this.delivery;
    const line = presentable(String(text), secret);
    this.#note = this.#note === undefined ? line : presentable(`${this.#note}\n${line}`, secret);
  }

  /** What the handler has left for the history and the next attempt. Nothing if it left nothing. */
  leavings(): Pick<Circumstances, 'note' | 'progress'> | undefined {
    const { progress } = this.delivery;
    if (this.#note === undefined && progress === undefined && this.taken.row.trail === null) return undefined;
    try {
      const text = progress === undefined ? null : encode(progress, 'progress');
      if (text && Buffer.byteLength(text) > LARGEST_PROGRESS) throw new Error('progress is over the limit of 16 KiB.');
      return { note: this.#note, progress: text };
    } catch (error) {
      this.note(`Progress was not saved: ${(error as Error).message}`);
      return { note: this.#note };
    }
  }

  complete(tx: Transaction): Eventually<void> {
    const { row } = this.taken;
    const lost = (): PostriderError =>
      new PostriderError(
        'LEASE_LOST',
        `This attempt no longer holds delivery ${deliveryId(row)}. Roll the transaction back.`,
      );
    return within(tx, () =>
      andThen(join(this.#crew.engine.store, tx), (joined) => {
        if (this.over) throw lost();
        const circumstances = { now: this.#crew.now(), retry: this.#queue.rules.retry, note: this.#note };
        const { step: _, ...decision } = decide(row, { kind: 'delivered' }, circumstances);
        this.completed = true;
        return andThen(
          joined.complete({ message: row.message, queue: row.queue, token: row.token, ...decision }),
          (held) => {
            if (!held) throw lost();
          },
        );
      }),
    );
  }
}

/** What costs something, or must not be printed, is made only when it is asked for. */
class HandedDelivery {
  readonly id: string;
  readonly messageId: string;
  readonly queue: string;
  readonly topic: string;
  data: unknown;
  readonly json: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly tenant: string | undefined;
  readonly key: string | undefined;
  readonly attempt: number;
  readonly publishedAt: Date;
  progress: unknown;
  readonly #handed: Handed;
  readonly #secret: Delivery['secret'];
  readonly #settings: Delivery['settings'];

  constructor(handed: Handed, queue: string, { data, headers, secret, settings }: Contents) {
    const { row } = handed.taken;
    this.id = deliveryId(row);
    this.messageId = row.message;
    this.queue = queue;
    this.topic = row.topic;
    this.data = data;
    this.json = row.json;
    this.headers = headers;
    this.tenant = row.tenant || undefined;
    this.key = row.key ?? undefined;
    this.attempt = row.attempts + 1;
    this.publishedAt = new Date(row.publishedAt);
    this.progress = row.trail === null ? undefined : readProgress(row.trail);
    this.#handed = handed;
    this.#secret = secret;
    this.#settings = settings;
  }

  get secret(): Delivery['secret'] {
    return this.#secret;
  }

  get settings(): Delivery['settings'] {
    return this.#settings;
  }

  get signal(): AbortSignal {
    return this.#handed.signal;
  }

  get note(): (text: string) => void {
    return (text) => this.#handed.note(text);
  }

  get complete(): (tx: Transaction) => Eventually<void> {
    return (tx) => this.#handed.complete(tx);
  }
}
