import type { BatchHandler, Handler } from '../api/delivery.js';
import { GiveUp, Outage, RetryAfter, Snooze } from '../api/verdicts.js';
import { PostriderError } from '../errors.js';
import { andThen } from '../eventually.js';
import { isOwnOutage, type Verdict } from '../policy/outcomes.js';
import { describe, presentable } from '../policy/text.js';
import { validate } from '../publishing/schemas.js';
import type { Crew } from './crew.js';
import type { Handed } from './handed.js';
import type { Lane } from './lane.js';
import type { Pool } from './pools.js';

const DELIVERED: Verdict = { kind: 'delivered' };
const ROLLED_BACK: Verdict = { kind: 'failed', error: 'The transaction that completed the delivery did not commit' };

function isRejection(result: unknown): result is PromiseRejectedResult {
  return (result as Partial<PromiseRejectedResult> | undefined)?.status === 'rejected';
}

/** One call of a handler in one slot, for one delivery or a batch. */
export class Attempt {
  readonly lane: Lane;
  readonly pool: Pool;
  readonly members: Handed[];
  /** By `performance.now`. */
  readonly startedAt: number;
  /** By `Clock.elapsed`. */
  readonly deadline: number;
  /** Its place among those that run. */
  place = 0;
  readonly #crew: Crew;
  readonly #began: number;
  #probe: boolean;

  constructor(crew: Crew, lane: Lane, pool: Pool, members: Handed[], startedAt: number, deadline: number) {
    this.#crew = crew;
    this.lane = lane;
    this.pool = pool;
    this.members = members;
    this.startedAt = startedAt;
    this.deadline = deadline;
    this.#began = lane.group.lastStart;
    this.#probe = lane.probing;
  }

  run(): void {
    const { handler } = this.lane.group;
    void (typeof handler === 'function' ? this.#runOne(handler, this.members[0]!) : this.#runBatch(handler));
  }

  /** Ends the members that are still running, whatever the handler does later. */
  interrupt(reason: Error, verdictFor: (member: Handed) => Verdict | undefined): void {
    for (const member of this.members) {
      if (member.over) continue;
      member.over = true;
      member.abort(reason);
      const verdict = verdictFor(member);
      if (verdict) this.#crew.recorder.add(member.taken, verdict, member);
      else member.orphaned = true;
    }
  }

  async #runOne(handler: Handler, member: Handed): Promise<void> {
    try {
      const validating = this.#validate(member);
      if (validating) await validating;
      if (member.over) return;
      await this.#crew.engine.telemetry.process(member.delivery, handler);
      this.#succeed(member);
    } catch (thrown) {
      // A handler that throws at once must not end inside the call that started it.
      await undefined;
      this.#fail(member, thrown);
    }
    this.#crew.runner.end(this);
  }

  async #runBatch(handler: BatchHandler): Promise<void> {
    await undefined;
    for (const member of this.members) {
      try {
        const validating = this.#validate(member);
        if (validating) await validating;
      } catch (thrown) {
        this.#fail(member, thrown);
      }
    }
    const members = this.members.filter(({ over }) => !over);
    try {
      const deliveries = members.map(({ delivery }) => delivery);
      const results =
        members.length > 0 && (await this.#crew.engine.telemetry.process(deliveries, (all) => handler.handle(all)));
      if (Array.isArray(results) && results.length !== members.length) {
        throw new Error(`The batch handler gave ${results.length} results for ${members.length} deliveries`);
      }
      members.forEach((member, n) => {
        const result: unknown = Array.isArray(results) ? results[n] : undefined;
        if (isRejection(result)) this.#fail(member, result.reason);
        else if (result instanceof Error) this.#fail(member, result);
        else this.#succeed(member);
      });
    } catch (thrown) {
      for (const member of members) this.#fail(member, thrown);
    }
    this.#crew.runner.end(this);
  }

  /** Gives a promise only if the schema is asynchronous. */
  #validate({ delivery }: Handed): Promise<void> | void {
    const schema = this.#crew.engine.schemas.find(delivery.topic);
    if (!schema) return;
    return andThen(validate(schema, delivery.topic, delivery.data), (output) => {
      delivery.data = output;
    });
  }

  #succeed(member: Handed): void {
    const { lane } = this;
    const { leases, recorder } = this.#crew;
    leases.holds(member.taken.lease, this.#crew.runner.tick());
    // Success after a lost lease is still worth storing: if nobody has taken over, it spares a duplicate.
    if (member.over && !(member.orphaned && !member.completed)) return;
    member.over = true;
    lane.tally('succeeded');
    lane.lastSuccess = Math.max(lane.lastSuccess, this.#began);
    lane.group.outages.succeed(lane);
    recorder.add(member.taken, member.completed ? ROLLED_BACK : DELIVERED, member);
  }

  #fail(member: Handed, thrown: unknown): void {
    this.#crew.leases.holds(member.taken.lease, this.#crew.runner.tick());
    if (member.over) return;
    member.over = true;
    const error = presentable(describe(thrown), member.delivery.secret);
    let verdict: Verdict = { kind: 'failed', error };
    let timedOut = false;
    try {
      timedOut = thrown instanceof PostriderError && thrown.code === 'TIMEOUT';
      verdict = this.#judge(member, thrown, error) ?? verdict;
    } catch {
      // Even `instanceof` throws on a revoked proxy.
    }
    if (verdict.kind === 'failed' && !member.completed) this.lane.tally(timedOut ? 'timed out' : 'failed');
    this.#crew.recorder.add(member.taken, verdict, member);
  }

  #judge({ taken }: Handed, thrown: unknown, error: string): Verdict | undefined {
    const { lane } = this;
    if (thrown instanceof Snooze) return { kind: 'snoozed', wait: thrown.wait };
    if (thrown instanceof RetryAfter) return { kind: 'failed', error, wait: thrown.wait, atLeast: thrown.atLeast };
    if (thrown instanceof GiveUp) return { kind: 'hopeless', error };
    if (!(thrown instanceof Outage)) return undefined;
    const wait = lane.group.outages.meet(lane, taken.row, this.#probe);
    this.#probe = false;
    return isOwnOutage(taken.row, lane) ? undefined : { kind: 'outage', error, wait };
  }
}
