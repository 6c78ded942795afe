import { PostriderError } from '../errors.js';
import { deliveryId } from '../ids.js';
import type { Crew } from './crew.js';

/** This worker's hold on the deliveries of one claim. Times are by `performance.now`. */
export interface Lease {
  readonly token: string;
  readonly claimedAt: number;
  /** Counted from before the request was sent, so it ends here no later than in the store. */
  validUntil: number;
  /** Deliveries whose outcome is not stored yet, and the size of their payloads. */
  open: number;
  bytes: number;
  lost: boolean;
  /** The ids of its deliveries that have been cancelled. */
  cancelled: Set<string> | undefined;
}

const TICK = 100;
/** Renewing is also how a cancellation is heard of when wake-ups do not arrive. */
const RENEW_EVERY = 1000;
/** A delivery claimed ahead that has not started by now goes back, for some other worker to take. */
const STALE_AFTER = 500;

/** Keeps a worker's claims alive, and notices when one has been lost or cancelled. */
export class Leases {
  readonly length: number;
  /** Deliveries claimed and not yet settled, and the size of their payloads. */
  open = 0;
  bytes = 0;
  readonly #crew: Crew;
  readonly #live = new Set<Lease>();
  #timer: NodeJS.Timeout | undefined;
  #renewing = false;
  #urgent = false;

  constructor(crew: Crew, length: number) {
    this.#crew = crew;
    this.length = length;
  }

  add(token: string, askedAt: number, open: number, bytes: number): Lease {
    const validUntil = askedAt + this.length;
    const lease: Lease = {
      token,
      claimedAt: performance.now(),
      validUntil,
      open,
      bytes,
      lost: false,
      cancelled: undefined,
    };
    this.#live.add(lease);
    this.open += open;
    this.bytes += bytes;
    this.#timer ??= setInterval(() => this.#tick(), Math.min(TICK, this.length / 6)).unref();
    return lease;
  }

  /** Notes that one delivery's outcome has been stored. */
  settled(lease: Lease, bytes: number): void {
    lease.open--;
    lease.bytes -= bytes;
    if (lease.lost) return;
    this.open--;
    this.bytes -= bytes;
    if (lease.open > 0) return;
    this.#live.delete(lease);
    this.#crew.recorder.close(lease.token);
    this.#crew.claimer.ended(lease);
  }

  /** Whether the lease still holds. One that has run out is given up here and now. */
  holds(lease: Lease, now: number): boolean {
    if (now >= lease.validUntil) this.lose(lease);
    return !lease.lost;
  }

  lose(lease: Lease): void {
    if (!this.#live.delete(lease)) return;
    lease.lost = true;
    this.open -= lease.open;
    this.bytes -= lease.bytes;
    const error = new PostriderError(
      'LEASE_LOST',
      'A lease was lost, so its deliveries may run again elsewhere. The process stalled, or could not reach the database.',
    );
    this.#crew.engine.events.trouble('A lease was lost', error, { deliveries: lease.open });
    this.#crew.runner.abandon(lease, error);
    this.#crew.claimer.ended(lease);
  }

  /** Asks soon whether any held delivery has been cancelled. */
  check(): void {
    this.#urgent = true;
    void this.#renew();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#live.clear();
  }

  #tick(): void {
    const now = performance.now();
    for (const lease of this.#live) this.holds(lease, now);
    for (const lane of this.#crew.stock.lanes) {
      const waited = now - (lane.buffer.first?.lease.claimedAt ?? now);
      if (waited < STALE_AFTER + lane.group.batchWait || lane.need >= 0 || lane.lingering > 0) continue;
      lane.measure(waited);
      lane.giveBack();
    }
    this.#crew.recorder.flush();
    if (this.#live.size === 0) this.stop();
    else void this.#renew();
  }

  async #renew(): Promise<void> {
    if (this.#renewing) return;
    const askedAt = performance.now();
    const renewBefore = askedAt + this.length - Math.min(RENEW_EVERY, this.length / 3);
    const leases = [...this.#live];
    if (!(this.#urgent && leases.length > 0) && !leases.some(({ validUntil }) => validUntil < renewBefore)) return;
    this.#renewing = true;
    this.#urgent = false;
    try {
      const tokens = leases.map(({ token }) => token);
      const { renewed, cancelled } = await this.#crew.engine.store.work.renew(tokens, this.length);
      const kept = new Set(renewed);
      for (const lease of leases) {
        if (kept.has(lease.token)) lease.validUntil = askedAt + this.length;
        else this.lose(lease);
      }
      const ids = new Set(cancelled.map(deliveryId));
      if (ids.size > 0) {
        for (const lease of leases) lease.cancelled = ids;
        this.#crew.runner.cancel(ids);
      }
    } catch (error) {
      if (this.#live.size > 0) this.#crew.engine.events.trouble('Leases could not be renewed', error);
    }
    this.#renewing = false;
    if (this.#urgent) void this.#renew();
  }
}
