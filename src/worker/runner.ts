import { Bag } from '../bag.js';
import { Alarm } from '../clock.js';
import { screen } from '../delivering/screening.js';
import { PostriderError } from '../errors.js';
import { deliveryId } from '../ids.js';
import type { Verdict } from '../policy/outcomes.js';
import type { Queue } from '../queues/queue.js';
import { Attempt } from './attempt.js';
import type { Crew } from './crew.js';
import { Handed } from './handed.js';
import type { Lane } from './lane.js';
import type { Lease } from './leases.js';
import type { Pool } from './pools.js';
import type { Taken } from './stock.js';

const RELEASED: Verdict = { kind: 'released' };

/** Starts attempts in slots, and ends them when their handlers do not. */
export class Runner {
  readonly running = new Bag<Attempt>();
  /** Attempts started, and the sum of how long after their due time. */
  starts = 0;
  lateness = 0;
  readonly #crew: Crew;
  /** One timer serves every attempt, since a timer each would cost more than a quick delivery does. */
  readonly #timeouts: Alarm;
  #lastTick = 0;

  constructor(crew: Crew) {
    this.#crew = crew;
    this.#timeouts = new Alarm(crew.engine.clock, () => this.#timeOut());
  }

  /** Reads `performance.now`, and keeps the reading for `end`. */
  tick(): number {
    this.#lastTick = performance.now();
    return this.#lastTick;
  }

  start(lane: Lane, pool: Pool, batch: Taken[]): void {
    const { engine, pools } = this.#crew;
    const { group: outlet } = lane;
    const startedAt = this.tick();
    const now = this.#crew.now(startedAt);
    // An empty list grows by sixteen places at its first push, and most attempts have one member.
    let members: Handed[] | undefined;
    for (const taken of batch) {
      const screened = this.#screen(outlet.queue, taken, startedAt, now);
      if (!(screened instanceof Handed)) this.#crew.recorder.add(taken, screened);
      else if (members) members.push(screened);
      else members = [screened];
    }
    if (!members) {
      pools.release(lane, pool);
      return;
    }
    const { timeout } = outlet.queue.rules;
    const elapsed = engine.clock.stored() ?? startedAt;
    outlet.lastStart = now;
    this.starts++;
    this.lateness += Math.max(0, now - batch[0]!.row.due);
    const attempt = new Attempt(this.#crew, lane, pool, members, startedAt, elapsed + timeout);
    this.running.add(attempt);
    this.#timeouts.set(timeout, elapsed);
    attempt.run();
  }

  /** Frees an attempt's slot, if that has not been done. */
  end(attempt: Attempt): void {
    if (!this.running.delete(attempt)) return;
    const { lane, pool, startedAt, members } = attempt;
    lane.measure((this.#lastTick - startedAt) / members.length);
    this.#crew.pools.release(lane, pool);
    lane.review();
  }

  /** How many attempts have been running for longer than this, in real time. */
  olderThan(age: number): number {
    const before = performance.now() - age;
    let count = 0;
    for (const { startedAt } of this.running.list()) if (startedAt < before) count++;
    return count;
  }

  /** Aborts the attempts that a lost lease covers. Whoever recovers the lease stores what became of them. */
  abandon(lease: Lease, reason: Error): void {
    for (const attempt of this.running.list()) {
      if (!attempt.members.some(({ taken }) => taken.lease === lease)) continue;
      // What the handler's own transaction completed is for the store to tell.
      this.#interrupt(attempt, reason, ({ taken, completed }) =>
        taken.lease === lease && !completed ? undefined : RELEASED,
      );
    }
  }

  /** Their handlers still decide the outcome, since it may be too late to stop. */
  cancel(ids: Set<string>): void {
    for (const member of this.running.list().flatMap(({ members }) => members)) {
      if (ids.has(member.delivery.id)) member.abort(new PostriderError('CANCELLED', 'The delivery was cancelled.'));
    }
  }

  /** Aborts every attempt and gives its deliveries back, at no cost in attempts. */
  stop(): void {
    const reason = new PostriderError('STOPPED', 'The worker stopped before the attempt had finished.');
    for (const attempt of this.running.list()) this.#interrupt(attempt, reason, () => RELEASED);
    this.#timeouts.clear();
  }

  #interrupt(attempt: Attempt, reason: Error, verdictFor: (member: Handed) => Verdict | undefined): void {
    attempt.interrupt(reason, verdictFor);
    this.tick();
    this.end(attempt);
  }

  #timeOut(): void {
    const elapsed = this.#crew.engine.clock.elapsed();
    for (const attempt of this.running.list()) {
      if (attempt.deadline > elapsed) {
        this.#timeouts.set(attempt.deadline - elapsed, elapsed);
        continue;
      }
      const error = `The attempt timed out after ${attempt.lane.group.queue.rules.timeout} ms`;
      attempt.lane.tally('timed out');
      this.#interrupt(attempt, new PostriderError('TIMEOUT', error), () => ({ kind: 'failed', error }));
    }
  }

  /** Readies a delivery for its handler, or says why it is not to run. */
  #screen(queue: Queue, taken: Taken, tick: number, now: number): Handed | Verdict {
    const { row, lease } = taken;
    const { leases, engine, stopping } = this.#crew;
    if (stopping || !leases.holds(lease, tick) || lease.cancelled?.has(deliveryId(row))) return RELEASED;
    const screened = screen(engine, queue, row, now);
    return 'kind' in screened ? screened : new Handed(this.#crew, queue, taken, screened);
  }
}
