import { DAY } from './duration.js';
import { backoff, type Retry } from './retry.js';
import { readTrail, type Step, type Trail, withStep } from './trail.js';

/** What happened to a delivery in a worker's hands. Errors are already scrubbed and cut. */
export type Verdict =
  | { kind: 'delivered' }
  /** `wait` replaces the retry schedule's wait or, with `atLeast`, can only lengthen it. */
  | { kind: 'failed'; error: string; wait?: number; atLeast?: boolean }
  | { kind: 'hopeless'; error: string }
  | { kind: 'snoozed'; wait: number }
  | { kind: 'outage'; error: string; wait: number }
  | { kind: 'lost' }
  | { kind: 'expired' }
  /** It goes back untouched. */
  | { kind: 'released' }
  /** This worker lacks the key to its secret. */
  | { kind: 'passed' };

export interface Circumstances {
  now: number;
  retry: Retry;
  note?: string;
  /** The handler's progress as JSON text, if the handler touched it; null clears it. */
  progress?: string | null;
}

export interface Before {
  attempts: number;
  trail: string | null;
  suspect: boolean;
  secret: string | null;
}

export interface Decision {
  state: 'waiting' | 'delivered' | 'dead' | 'expired';
  /** For `waiting`: the wait from now, or null to go back at once and keep its place. */
  wait: number | null;
  suspect: boolean;
  attempts: number;
  trail: string | null;
  step: Step | undefined;
}

/** A crash takes innocent deliveries with it, so the first loss of a lease raises no suspicion. */
const SUSPECT_AFTER = 2;
const LOSSES_ALONE = 3;
const LONGEST_OUTAGE = 3 * DAY;
const MOST_ATTEMPTS = 2 ** 31 - 1;

/** When the delivery last met an outage, or Infinity. */
export function lastOutage({ trail }: Before): number {
  return readTrail(trail).outage?.at ?? Number.POSITIVE_INFINITY;
}

/** Whether an outage is this delivery's own: its lane has succeeded since it last met one, which no other confirmed. */
export function isOwnOutage(before: Before, lane: { lastSuccess: number; lastRealOutage: number }): boolean {
  const at = lastOutage(before);
  return lane.lastSuccess > at && lane.lastRealOutage < at;
}

/** A delivery's next state. */
export function decide(before: Before, verdict: Verdict, { now, retry, note, ...rest }: Circumstances): Decision {
  const old = readTrail(before.trail);
  const progress = rest.progress === undefined ? old.progress : (rest.progress ?? undefined);
  const spent = Math.min(Math.max(before.attempts, 0) + 1, MOST_ATTEMPTS);

  const write = (
    state: Decision['state'],
    step: Omit<Step, 'at'>,
    more: Partial<Decision>,
    kept?: Partial<Trail>,
  ): Decision => {
    const full = { at: now, ...step, note };
    // Progress may quote a secret, and after the end only a redrive has use for it.
    const resumable = state === 'waiting' || (state === 'dead' && before.secret === null);
    const trail: Trail = { history: withStep(old.history, full), progress: resumable ? progress : undefined, ...kept };
    return {
      state,
      wait: null,
      suspect: false,
      attempts: before.attempts,
      trail: JSON.stringify(trail),
      step: full,
      ...more,
    };
  };
  const fail = (error: string, wait = backoff(retry, spent), kept?: Partial<Trail>): Decision =>
    spent >= retry.attempts
      ? write('dead', { outcome: 'dead', error }, { attempts: spent })
      : write('waiting', { outcome: 'failed', error }, { attempts: spent, wait: Math.max(wait, 1) }, kept);
  const untouched = { state: 'waiting', attempts: before.attempts, step: undefined } as const;

  switch (verdict.kind) {
    case 'delivered':
      return write('delivered', { outcome: 'delivered' }, { attempts: spent });
    case 'failed': {
      const wait = verdict.atLeast ? Math.max(verdict.wait ?? 0, backoff(retry, spent)) : verdict.wait;
      return fail(verdict.error, wait, { outage: old.outage && { since: now, at: now } });
    }
    case 'hopeless':
      return write('dead', { outcome: 'dead', error: verdict.error }, { attempts: spent });
    case 'snoozed':
      return write('waiting', { outcome: 'snoozed' }, { wait: Math.max(verdict.wait, 1) });
    case 'outage': {
      const outage = { since: old.outage?.since ?? now, at: now };
      if (now - outage.since > LONGEST_OUTAGE) return fail(verdict.error, undefined, { outage });
      return write('waiting', { outcome: 'outage', error: verdict.error }, { wait: verdict.wait }, { outage });
    }
    case 'lost': {
      const lost = (old.lost ?? 0) + 1;
      if (before.suspect && lost >= SUSPECT_AFTER + LOSSES_ALONE) {
        const error = `It lost its lease ${LOSSES_ALONE} times while running alone, so it probably kills its worker`;
        return write('dead', { outcome: 'dead', error }, {});
      }
      const step = {
        outcome: 'lost',
        error: 'The lease lapsed: its worker died, stalled or lost the database',
      } as const;
      return write('waiting', step, { suspect: lost >= SUSPECT_AFTER }, { lost, outage: old.outage });
    }
    case 'expired':
      return write('expired', { outcome: 'expired' }, {});
    case 'released':
      return { ...untouched, wait: null, suspect: before.suspect, trail: before.trail };
    case 'passed': {
      const passed = (old.passed ?? 0) + 1;
      const wait = Math.ceil(Math.min(50 * 1.5 ** passed, 30_000) * (1 + Math.random()));
      return { ...untouched, wait, suspect: false, trail: JSON.stringify({ ...old, passed }) };
    }
  }
}
