import { check, duration, options, positiveDuration } from '../api/check.js';
import { Alarm } from '../clock.js';
import { PostriderError } from '../errors.js';
import { type Duration, milliseconds } from '../policy/duration.js';
import type { Crew } from './crew.js';
import { Contender, Group, type Pool } from './pools.js';

/** What a recurring task is given for each run. */
export interface TaskContext {
  /** Aborts at the run's time-out, or at the end of `stop`'s patience. */
  signal: AbortSignal;
  /** Asks to run again `after` this run, in the burst pool. If that is full then, the task keeps its interval. */
  requestBurst(after?: Duration): void;
}

/** When a recurring task runs. */
export interface TaskOptions {
  /** From the end of one run to the start of the next. */
  interval: Duration;
  /** The wait before the first run. Default 0. */
  initialDelay?: Duration;
  /** After this the signal aborts and the slot is free. The next run still waits for this one. Default `'5m'`. */
  timeout?: Duration;
}

const taskOptions = options({
  interval: positiveDuration,
  initialDelay: duration.prefault(0),
  timeout: positiveDuration.prefault('5m'),
});

/** A user's recurring task, which takes turns at the pools as a lane does. */
export class Task extends Contender {
  readonly group = new Group();
  /** The present run, and when it started by `performance.now`. */
  run: { ended: Promise<void>; startedAt: number; abort(reason: Error): void } | undefined;
  readonly #crew: Crew;
  readonly #name: string;
  readonly #work: (context: TaskContext) => unknown;
  readonly #options: { interval: number; timeout: number };
  readonly #interval: Alarm;
  readonly #burst: Alarm;
  #due: 'turn' | 'burst' | undefined;
  #retired = false;

  constructor(crew: Crew, name: string, work: (context: TaskContext) => unknown, given: TaskOptions) {
    super();
    const { initialDelay, ...rest } = check(taskOptions, given, `Task "${name}"`);
    this.#crew = crew;
    this.#name = name;
    this.#work = work;
    this.#options = rest;
    this.#interval = new Alarm(crew.engine.clock, () => this.#setDue('turn'));
    this.#burst = new Alarm(crew.engine.clock, () => this.#tryBurst());
    if (initialDelay === 0) this.#setDue('turn');
    else this.#interval.set(initialDelay);
  }

  wants(pool: Pool): boolean {
    return this.#due === 'turn' || this.#due === pool;
  }

  take(pool: Pool): void {
    const { engine, pools } = this.#crew;
    const controller = new AbortController();
    let burstAfter: number | undefined;
    let held = true;
    const free = (result: Parameters<Contender['tally']>[0]): void => {
      if (!held) return;
      held = false;
      cancelTimeout();
      this.tally(result);
      pools.release(this, pool);
      this.#crew.stir();
    };
    const abort = (reason: Error): void => {
      controller.abort(reason);
      free('timed out');
    };
    const cancelTimeout = engine.clock.after(this.#options.timeout, () => {
      engine.log.write('warn', { task: this.#name }, 'A task timed out');
      abort(new PostriderError('TIMEOUT', `The task timed out after ${this.#options.timeout} ms`));
    });
    const requestBurst = (after: Duration = 0): void => {
      burstAfter = milliseconds(after, 'requestBurst');
    };
    this.#interval.clear();
    this.#burst.clear();
    this.#setDue(undefined);
    const ended = Promise.resolve()
      .then(() => this.#work({ signal: controller.signal, requestBurst }))
      .then(
        () => free('succeeded'),
        (error) => {
          free('failed');
          engine.events.trouble('A task threw', error, { task: this.#name });
        },
      )
      .then(() => this.#rest(burstAfter));
    this.run = { ended, startedAt: performance.now(), abort };
  }

  /** It starts no more runs. */
  retire(): void {
    this.#retired = true;
    this.#interval.clear();
    this.#burst.clear();
    this.#setDue(undefined);
  }

  #rest(burstAfter: number | undefined): void {
    this.run = undefined;
    if (this.#retired) return;
    this.#interval.set(this.#options.interval);
    if (burstAfter === 0) this.#tryBurst();
    else if (burstAfter !== undefined) this.#burst.set(burstAfter);
  }

  #tryBurst(): void {
    const { used, size } = this.#crew.pools;
    if (this.#due === undefined && used.burst < size.burst) this.#setDue('burst');
  }

  #setDue(due: 'turn' | 'burst' | undefined): void {
    this.#due = due;
    this.#crew.pools.review(this);
    this.#crew.stir();
  }
}
