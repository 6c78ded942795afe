import { shareAcrossCopies } from '../errors.js';
import { type Duration, waitOf } from '../policy/duration.js';

/** Throw it to fail the attempt and choose the wait before the next one. */
export class RetryAfter extends Error {
  static {
    shareAcrossCopies(RetryAfter, 'RetryAfter');
  }

  override readonly name = 'RetryAfter';
  /** The wait, in milliseconds. */
  readonly wait: number;
  /** The wait is a minimum: if the queue's retry schedule has a longer one, that holds. */
  readonly atLeast: boolean;

  constructor(wait: Duration, reason?: string, options?: ErrorOptions & { atLeast?: boolean }) {
    super(reason ?? `Asked to retry after ${waitOf(wait, 'RetryAfter')} ms`, options);
    this.wait = waitOf(wait, 'RetryAfter');
    this.atLeast = options?.atLeast === true;
  }
}

/** Throw it when no retry can help: the delivery is dead at once. */
export class GiveUp extends Error {
  static {
    shareAcrossCopies(GiveUp, 'GiveUp');
  }

  override readonly name = 'GiveUp';
}

/** Throw it to wait again without spending an attempt. */
export class Snooze extends Error {
  static {
    shareAcrossCopies(Snooze, 'Snooze');
  }

  override readonly name = 'Snooze';
  /** The wait, in milliseconds. */
  readonly wait: number;

  constructor(wait: Duration) {
    super('Snoozed');
    this.wait = waitOf(wait, 'Snooze');
  }
}

/** Throw it when the destination is down. No attempt is spent, and the lane is held until a probe succeeds. */
export class Outage extends Error {
  static {
    shareAcrossCopies(Outage, 'Outage');
  }

  override readonly name = 'Outage';
}
