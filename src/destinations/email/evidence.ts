/*
 * A server refuses a mail to a closed mailbox with the same codes as it refuses every mail of an account that is over
 * its quota. This file tells the two apart by whether other mail gets through. Until that is known the mail is "in
 * doubt": it is snoozed, which spends no attempt and, unlike an outage, keeps no other mail waiting.
 */
import { DAY } from '../../policy/duration.js';

/** What a mail in doubt keeps in its progress, so that any process can carry on. Moments are from `Evidence.now`. */
export interface Doubt extends Cause {
  /** When the first send began that met this kind of refusal. */
  since: number;
  /** When the latest send began that is known to have got another mail through. */
  othersPassed: number;
  /** The value of `waited` at which it will be blamed, if the evidence stays against it until then. */
  blameAt?: number | undefined;
  /** How many mails were already in doubt for the same refusal. */
  place: number;
  snoozedAt: number;
  /** The sum of its snoozes, in milliseconds. Schedules count in this, and so follow a `TestClock`. */
  waited: number;
  /** The value of `waited` from which it may be a probe again. */
  nextProbe: number;
}

/** Fingerprints of who was refused, and how. */
export interface Cause {
  /** The server and the sender's domain. One tenant's verified domain says nothing about another's. */
  account: string;
  /** The account and the kind of reply. */
  kind: string;
}

/** What this process has seen of one kind of refusal. */
interface Sightings {
  /** The last sign that the account is at fault: another mail met this refusal, or one that had met it got through. */
  accountSuspected: number;
  lastRefusal: number;
  lastProbe: number;
  /** A mail that had met this refusal got through later. */
  provedTransient: boolean;
  mailsInDoubt: number;
}

const FIRST_SNOOZE = 1000;
const USUAL_SNOOZE = 30_000;
/** In a large backlog later mails snooze for longer, which bounds the work that waiting gives the database. */
const SNOOZE_PER_PLACE = 20;
const LONGEST_SNOOZE = 900_000;
const LONGEST_REST_ALONE = 120_000;
const LONGEST_REST = 300_000;
/** As long as the engine lets an outage last before it spends attempts. */
const LONGEST_DOUBT = 3 * DAY;
/** So many mails that are refused alike are more likely to share an account's fault than each to have its own. */
const SEVERAL = 3;
/** How long the evidence against a mail must stand where a quota is the likelier cause. */
const CAUTION = 300_000;
const MOST_REMEMBERED = 10_000;

/** Sets an entry, and forgets the one that was set longest ago if there are too many. */
function remember<Value>(map: Map<string, Value>, key: string, value: Value): Value {
  map.delete(key);
  if (map.size >= MOST_REMEMBERED) map.delete(map.keys().next().value!);
  map.set(key, value);
  return value;
}

function snoozeOf({ waited, place }: Doubt): number {
  const longest = Math.min(Math.max(USUAL_SNOOZE, place * SNOOZE_PER_PLACE), LONGEST_SNOOZE);
  return Math.min(waited + FIRST_SNOOZE, longest);
}

/** What one handler has seen of mail getting through and being refused. */
export class Evidence {
  /** For each account, when its latest successful send began, and when one last ended. */
  readonly #successes = new Map<string, { began: number; ended: number }>();
  readonly #sightings = new Map<string, Sightings>();
  readonly #sends = new Set<Promise<unknown>>();
  #latest = 0;

  /** The time in epoch milliseconds, never the same twice, so that any two events have an order. */
  now(): number {
    this.#latest = Math.max(Date.now(), this.#latest + 0.001);
    return this.#latest;
  }

  /** Waits for a send, and lets `sendsEnded` wait for it too. */
  async watch<Result>(send: Promise<Result>): Promise<Result> {
    this.#sends.add(send);
    try {
      return await send;
    } finally {
      this.#sends.delete(send);
    }
  }

  /** Resolves when the sends that are now under way have given their evidence. */
  async sendsEnded(): Promise<void> {
    await Promise.allSettled(this.#sends);
  }

  /** Notes that a mail got through, by a send that `began` then. */
  passed(account: string, began: number, doubt: Doubt | undefined): void {
    const ended = this.now();
    remember(this.#successes, account, { began: Math.max(began, this.#successes.get(account)?.began ?? 0), ended });
    if (doubt?.account !== account) return;
    Object.assign(this.#of(doubt), { accountSuspected: ended, provedTransient: true, mailsInDoubt: 0 });
  }

  /** Notes an unexplained refusal, and gives the mail's doubt. That is `earlier` if the refusal is of the same kind. */
  refused(cause: Cause, began: number, earlier: Doubt | undefined): Doubt {
    const seen = this.#of(cause);
    seen.lastRefusal = this.now();
    if (earlier?.kind === cause.kind) {
      // The mail rests from probing: to let the others take turns, and to ask a server less often as the hours pass.
      const turns = (seen.mailsInDoubt - 1) * snoozeOf(earlier);
      const rest = Math.max(Math.min(turns, LONGEST_REST), Math.min(earlier.waited / 60, LONGEST_REST_ALONE));
      earlier.nextProbe = earlier.waited + rest;
      return earlier;
    }
    seen.accountSuspected = Math.max(seen.accountSuspected, began);
    const [place, waited] = [seen.mailsInDoubt++, earlier?.waited ?? 0];
    return { ...cause, since: began, othersPassed: 0, place, snoozedAt: 0, waited, nextProbe: 0 };
  }

  /**
   * Whether another mail has got through that was sent after this one, with no sign since that the account is at
   * fault. An earlier success proves nothing, since a quota may have run out just after it.
   */
  isAgainst(doubt: Doubt): boolean {
    doubt.othersPassed = Math.max(doubt.othersPassed, this.#successes.get(doubt.account)?.began ?? 0);
    const against = doubt.othersPassed > Math.max(doubt.since, this.#of(doubt).accountSuspected);
    if (!against) doubt.blameAt = undefined;
    return against;
  }

  /**
   * Notes a refusal that came although the evidence was against the mail, and says whether that settles the blame.
   * A rolling quota lets single mails through, so where one is likely the evidence must stand for a while.
   */
  blames(doubt: Doubt, ofRecipient: boolean): boolean {
    const seen = this.#of(doubt);
    const several = Math.max(seen.mailsInDoubt, doubt.place + 1) >= SEVERAL;
    const quotaIsLikely = seen.provedTransient || (several && !ofRecipient);
    doubt.blameAt ??= doubt.waited + (quotaIsLikely ? CAUTION : ofRecipient ? 0 : FIRST_SNOOZE);
    if (doubt.waited < doubt.blameAt) return false;
    seen.mailsInDoubt = 0;
    return true;
  }

  /**
   * Whether a mail in doubt should go to the server now. While nothing gets through, only one does for each round of
   * snoozes, as a probe, and the caller must then send it.
   */
  admits(doubt: Doubt): boolean {
    const seen = this.#of(doubt);
    const lastSuccess = this.#successes.get(doubt.account)?.ended ?? 0;
    if (this.isOverdue(doubt) || (this.isAgainst(doubt) && doubt.waited >= (doubt.blameAt ?? 0))) return true;
    if (lastSuccess > Math.max(seen.lastRefusal, doubt.since)) return true;
    if (seen.lastProbe > doubt.snoozedAt || doubt.waited < doubt.nextProbe) return false;
    seen.lastProbe = this.now();
    return true;
  }

  isOverdue({ waited, since }: Doubt): boolean {
    return Math.max(waited, Date.now() - since) > LONGEST_DOUBT;
  }

  /** Books the mail's next snooze, and gives its length. */
  snooze(doubt: Doubt): number {
    const wait = snoozeOf(doubt);
    doubt.waited += wait;
    doubt.snoozedAt = this.now();
    return wait;
  }

  #of({ kind }: Cause): Sightings {
    const none = { accountSuspected: 0, lastRefusal: 0, lastProbe: 0, provedTransient: false, mailsInDoubt: 0 };
    return remember(this.#sightings, kind, this.#sightings.get(kind) ?? none);
  }
}
