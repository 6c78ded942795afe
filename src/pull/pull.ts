import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { check, duration, options, wait as waitOption } from '../api/check.js';
import type { Delivery } from '../api/delivery.js';
import { type Result, resultOf } from '../delivering/results.js';
import { type Contents, screen } from '../delivering/screening.js';
import { settleOnce } from '../delivering/settlement.js';
import type { Engine } from '../engine.js';
import { deliveryId } from '../ids.js';
import type { Duration } from '../policy/duration.js';
import type { Verdict } from '../policy/outcomes.js';
import { presentable } from '../policy/text.js';
import { refuseEndpointQueue } from '../queues/endpoints.js';
import type { Row, Snag } from '../store/records.js';
import { Contended } from '../store/store.js';
import { holdOf, receiptOf } from './receipts.js';
import { type Round, Rounds } from './rounds.js';
import { Waiters } from './waiters.js';

type Shown =
  'id' | 'messageId' | 'queue' | 'topic' | 'json' | 'headers' | 'tenant' | 'key' | 'secret' | 'attempt' | 'publishedAt';

/** A delivery that a consumer has claimed. */
export interface Pulled extends Pick<Delivery, Shown> {
  /** Proves the claim to `settle` and `extend`, on any instance. */
  receipt: string;
}

/** The options of `pull.claim`. */
export interface PullOptions {
  /** The most deliveries to give, up to 1,000. Default 1. */
  limit?: number;
  /** How long to wait for one, up to `'5m'`. Default 0. */
  wait?: Duration;
  /** How long the consumer has to settle or extend. Default `'30s'`. */
  lease?: Duration;
  /** Ends the wait. */
  signal?: AbortSignal;
}

/** What a consumer made of a delivery. */
export interface PullOutcome {
  receipt: string;
  outcome: 'ack' | 'fail' | 'give-up' | 'snooze';
  error?: string;
  note?: string;
  /** Needed for `snooze`. For `fail`, it stands in for the queue's own wait. */
  wait?: Duration;
}

const lease = duration
  .refine((ms) => ms >= 100 && ms <= 43_200_000, 'It must be from 100 ms to 12 hours.')
  .prefault('30s');
const claimOptions = options({
  limit: z.int().min(1).max(1000).default(1),
  wait: duration.refine((ms) => ms <= 300_000, 'It must be at most 5 minutes.').prefault(0),
  lease,
  signal: z.instanceof(AbortSignal).optional(),
});
const extendOptions = options({ lease });
const receiptList = z.array(z.string()).max(1000);
/** @internal */
export const outcomeShape = {
  receipt: z.string(),
  outcome: z.enum(['ack', 'fail', 'give-up', 'snooze']),
  error: z.string().optional(),
  note: z.string().optional(),
  wait: waitOption.optional(),
};
const outcomeList = z
  .array(
    options(outcomeShape).refine(
      ({ outcome, wait }) => outcome !== 'snooze' || wait !== undefined,
      'A snooze needs a wait.',
    ),
  )
  .max(1000);

/** Consumption without a worker: claim, then settle or extend, under the same leases, limits and tenant turns. */
export class Pull {
  readonly #engine: Engine;
  readonly #rounds: Rounds;
  readonly #waiters: Waiters;

  /** @internal */
  constructor(engine: Engine, closing: AbortSignal) {
    this.#engine = engine;
    this.#rounds = new Rounds(engine);
    this.#waiters = new Waiters(engine.store, closing);
  }

  /** Claims due deliveries. One that is neither settled nor extended within its lease is given out again. */
  async claim(queue: string, options: PullOptions = {}): Promise<Pulled[]> {
    const { limit, wait, lease, signal } = check(claimOptions, options, 'pull.claim');
    const { catalog } = this.#engine;
    this.#engine.assertOpen();
    if (!catalog.live(queue)) await catalog.refresh();
    refuseEndpointQueue(this.#engine.vault, queue, catalog.live(queue));
    const waiter = this.#waiters.add(catalog.require(queue).id, wait, signal);
    try {
      for (;;) {
        const round = await this.#rounds.next(queue, limit, lease);
        const pulled = await this.#handOut(round, signal);
        if (pulled.length > 0 || !(await waiter.rest(round.rows.length > 0 ? 0 : round.retryIn))) return pulled;
      }
    } finally {
      waiter.leave();
    }
  }

  /** Stores outcomes. `lost` means that the receipt no longer holds its delivery, and nothing was changed. */
  async settle(outcomes: readonly PullOutcome[]): Promise<('stored' | 'cancelled' | 'lost')[]> {
    const checked = check(outcomeList, outcomes, 'pull.settle');
    const { catalog, vault } = this.#engine;
    const rows = await this.#held(checked.map(({ receipt }) => receipt));
    const now = this.#engine.clock.stored() ?? Date.now();
    const results = checked.map(({ receipt, outcome, wait, ...told }): Result | undefined => {
      const row = rows.get(receipt);
      if (!row) return undefined;
      rows.delete(receipt);
      const secret = row.secret === null ? {} : vault.open<Record<string, string>>(row.secret);
      // Without the key, nothing could tell whether the words quote the secret.
      const scrub = (text: string): string => (secret ? presentable(text, secret) : '[withheld]');
      const error = scrub(told.error ?? 'The consumer gave no reason');
      const verdicts: Record<typeof outcome, Verdict> = {
        ack: { kind: 'delivered' },
        fail: { kind: 'failed', error, wait },
        'give-up': { kind: 'hopeless', error },
        snooze: { kind: 'snoozed', wait: wait ?? 0 },
      };
      return resultOf(catalog.byId(row.queue)!, row, verdicts[outcome], { now, note: told.note && scrub(told.note) });
    });
    const snags = await this.#store(results.filter((result) => result !== undefined));
    return results.map((result) => {
      const snag = result ? snags.get(result) : 'lost';
      return snag === undefined ? 'stored' : snag === 'cancelled' ? snag : 'lost';
    });
  }

  /** Starts the lease afresh. Deliveries that one claim gave share their lease. */
  async extend(
    receipts: readonly string[],
    options: { lease?: Duration } = {},
  ): Promise<('extended' | 'cancelled' | 'lost')[]> {
    const { lease } = check(extendOptions, options, 'pull.extend');
    const rows = await this.#held(check(receiptList, receipts, 'pull.extend'));
    const tokens = [...new Set(Array.from(rows.values(), ({ token }) => token!))];
    const { renewed, cancelled } = await this.#engine.store.work.renew(tokens, lease);
    const cancelledIds = new Set(cancelled.map(deliveryId));
    return receipts.map((receipt) => {
      const row = rows.get(receipt);
      if (!row || !renewed.includes(row.token!)) return 'lost';
      return cancelledIds.has(deliveryId(row)) ? 'cancelled' : 'extended';
    });
  }

  async #held(receipts: string[]): Promise<Map<string, Row>> {
    const { catalog, store } = this.#engine;
    this.#engine.assertOpen();
    const rows = await store.work.held(receipts.map(holdOf));
    await catalog.learnQueuesOf(rows);
    return new Map(rows.map((row) => [receiptOf(row), row]));
  }

  /** Writes results, waiting briefly for any whose row is locked. */
  async #store(results: Result[]): Promise<Map<Result, Snag | undefined>> {
    const snags = new Map<Result, Snag | undefined>();
    for (let left = results, pause = 2; left.length > 0; pause *= 2) {
      if (pause > 4096) throw new Contended('a delivery is being cancelled');
      const found = await settleOnce(this.#engine, left);
      for (const [n, result] of left.entries()) snags.set(result, found[n]);
      left = left.filter((_, n) => found[n] === 'busy');
      if (left.length > 0) await sleep(pause);
    }
    return snags;
  }

  async #handOut({ rows, now }: Round, signal: AbortSignal | undefined): Promise<Pulled[]> {
    const pulled: Pulled[] = [];
    const withheld: Result[] = [];
    for (const row of rows) {
      const queue = this.#engine.catalog.byId(row.queue)!;
      const screened = signal?.aborted ? ({ kind: 'released' } as const) : screen(this.#engine, queue, row, now);
      if ('kind' in screened) withheld.push(resultOf(queue, row, screened, { now }));
      else pulled.push(toPulled(row, queue.name, screened));
    }
    await this.#store(withheld);
    return pulled;
  }
}

function toPulled(row: Row, queue: string, { headers, secret }: Contents): Pulled {
  const { message: messageId, topic, json } = row;
  const about = { tenant: row.tenant || undefined, key: row.key ?? undefined, attempt: row.attempts + 1 };
  const publishedAt = new Date(row.publishedAt);
  return {
    receipt: receiptOf(row),
    id: deliveryId(row),
    messageId,
    queue,
    topic,
    json,
    headers,
    secret,
    ...about,
    publishedAt,
  };
}
