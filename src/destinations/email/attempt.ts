import type { Delivery } from '../../api/delivery.js';
import { GiveUp, Outage, Snooze } from '../../api/verdicts.js';
import { wantedRecipients } from '../../policy/resending.js';
import { domainOf } from './address.js';
import type { Doubt, Evidence } from './evidence.js';
import type { Failover } from './failover.js';
import { fingerprint } from './fingerprint.js';
import { type Outgoing, recipientsOf } from './mail.js';
import { Progress } from './progress.js';
import { blamedOnMail, type Reply } from './replies.js';
import { suppressedAmong, suppressRefused } from './suppressing.js';
import type { Suppressions } from './suppressions.js';

/** What the attempts of one handler share. */
interface Mailer {
  servers: Failover;
  evidence: Evidence;
  suppressions: Suppressions | undefined;
}

/** One attempt at one mail: it sends to whoever is left, and turns the replies into the delivery's outcome. */
export class MailAttempt {
  readonly #mailer: Mailer;
  readonly #delivery: Delivery;
  readonly #progress: Progress;

  constructor(mailer: Mailer, delivery: Delivery) {
    this.#mailer = mailer;
    this.#delivery = delivery;
    this.#progress = new Progress(delivery);
  }

  /** `build` gives the mail, or nothing to skip it. It is not called for a mail in doubt that only snoozes again. */
  async run(build: () => Promise<Outgoing | undefined>): Promise<void> {
    const { evidence, suppressions } = this.#mailer;
    const { doubt } = this.#progress;
    if (doubt && !evidence.admits(doubt)) {
      // A probe that is under way may show that the account has been mended.
      await evidence.sendsEnded();
      if (!evidence.admits(doubt)) throw this.#snooze(doubt);
    }
    const wasAgainst = doubt !== undefined && evidence.isAgainst(doubt);
    const mail = await evidence.watch(this.#buildAndSend(build));
    if (!mail) return this.#delivery.note('Skipped: compose gave no mail.');
    if (doubt) await this.#weigh(mail, doubt, wasAgainst);
    if (suppressions) await suppressRefused(suppressions, this.#progress.met('refused'), this.#delivery);
    this.#end(mail);
  }

  async #buildAndSend(build: () => Promise<Outgoing | undefined>): Promise<Outgoing | undefined> {
    const mail = await build();
    if (!mail) return undefined;
    const { suppressions } = this.#mailer;
    let recipients = this.#progress.unfinished(wantedRecipients(this.#delivery, recipientsOf(mail)));
    if (suppressions) {
      this.#progress.suppressed = await suppressedAmong(suppressions, recipients, this.#delivery);
      recipients = recipients.filter((address) => !this.#progress.suppressed.has(address));
      this.#delivery.signal.throwIfAborted();
    }
    await this.#send(mail, recipients);
    return mail;
  }

  /** Sends, and adds what happened to the evidence. */
  async #send(mail: Outgoing, recipients: string[]): Promise<void> {
    const { servers, evidence } = this.#mailer;
    const progress = this.#progress;
    const record = (replies: Map<string, Reply>): void => {
      for (const [address, reply] of replies) progress.replies.set(address, reply);
      progress.save();
    };
    const began = evidence.now();
    await servers.send(recipients, { mail, delivery: this.#delivery, record });

    const accountOf = ({ server }: Reply): string => fingerprint(`${server} ${domainOf(mail.message.from.address)}`);
    const [, reply] = progress.met('unexplained', 'accepted')[0] ?? [];
    if (reply?.refusal) {
      const account = accountOf(reply);
      const kind = fingerprint(account + reply.refusal.kind);
      progress.doubt = evidence.refused({ account, kind }, began, progress.doubt);
    } else if (reply) {
      evidence.passed(accountOf(reply), began, progress.doubt);
      progress.doubt = undefined;
    }
  }

  /** Blames a mail in doubt that was refused in the same way again, if the evidence is against it before and after. */
  async #weigh(mail: Outgoing, doubt: Doubt, wasAgainst: boolean): Promise<void> {
    const { evidence } = this.#mailer;
    const progress = this.#progress;
    const unexplained = progress.met('unexplained');
    if (unexplained.length === 0 || progress.doubt !== doubt) return;
    await evidence.sendsEnded();
    if (!evidence.isAgainst(doubt)) return;
    if (!wasAgainst) {
      // The other mail got through during this send. It is used now, as under `runDue` it ends with the process.
      this.#delivery.signal.throwIfAborted();
      const recipients = unexplained.map(([address]) => address);
      await evidence.watch(this.#send(mail, recipients));
      await this.#weigh(mail, doubt, true);
    } else if (evidence.blames(doubt, unexplained[0]![1].refusal!.ofRecipient)) {
      for (const [address, reply] of unexplained) progress.replies.set(address, blamedOnMail(reply));
    }
  }

  /** Returns if the delivery is done, and otherwise throws its outcome. */
  #end(mail: Outgoing): void {
    const progress = this.#progress;
    const unfinished = progress.summary('unconfirmed', 'deferred', 'unexplained', 'blocked');
    if (!unfinished && !progress.anybodyHasIt && progress.anybodyWasRefused) {
      progress.forget();
      throw new GiveUp(progress.summary('refused') || 'Every recipient was refused.');
    }
    // Refusals come first, since a long note is cut.
    const settled = progress.summary('refused', 'accepted');
    if (settled) this.#delivery.note(settled);
    if (!unfinished) {
      if (progress.anybodyWasRefused || progress.suppressed.size > 0)
        this.#delivery.result = { recipients: progress.recipients(recipientsOf(mail)) };
      progress.forget();
      return;
    }

    progress.save();
    // An unconfirmed mail spends an attempt, since each try without limit might deliver another copy.
    if (progress.met('unconfirmed').length > 0) throw new Error(unfinished);
    const { doubt } = progress;
    if (doubt && progress.met('unexplained').length > 0 && !this.#mailer.evidence.isOverdue(doubt)) {
      this.#delivery.note(`Kept until other mail shows whether the account or this mail is at fault: ${unfinished}`);
      throw this.#snooze(doubt, `Mail is refused, and none has got through since: ${unfinished}`);
    }
    throw progress.met('deferred', 'unexplained').length > 0 ? new Error(unfinished) : new Outage(unfinished);
  }

  #snooze(doubt: Doubt, reason?: string): Snooze {
    const wait = this.#mailer.evidence.snooze(doubt);
    this.#progress.save();
    return new Snooze(wait, reason);
  }
}
