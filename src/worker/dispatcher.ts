import { setTimeout as sleep, setImmediate as turn } from 'node:timers/promises';
import { type Follower, realClock } from '../clock.js';
import type { Engine } from '../engine.js';
import { PostriderError } from '../errors.js';
import { Claimer } from './claimer.js';
import type { Crew } from './crew.js';
import { Leases } from './leases.js';
import { type HandlerMap, Outlets } from './outlets.js';
import { Poller } from './poller.js';
import { Pools } from './pools.js';
import { Recorder } from './recorder.js';
import { Runner } from './runner.js';
import { Stock } from './stock.js';
import type { Task } from './task.js';
import { Upkeep } from './upkeep.js';

interface DispatchOptions {
  fair: number;
  burst: number;
  lease: number;
}

/** Quick deliveries follow each other without a turn of the event loop for this many milliseconds at most. */
const SLICE = 2;
/** The least time that `stop` allows for storing outcomes. */
const LAST_WRITES = 250;

/** Puts a worker's parts together, drives them, and stops them. */
export class Dispatcher implements Crew, Follower {
  readonly engine: Engine;
  readonly once: boolean;
  readonly pools: Pools;
  readonly outlets: Outlets;
  readonly stock = new Stock();
  readonly leases: Leases;
  readonly poller: Poller;
  readonly claimer: Claimer;
  readonly runner: Runner;
  readonly recorder: Recorder;
  readonly upkeep: Upkeep;
  readonly tasks = new Map<string, Task>();
  stopping = false;
  readonly #detach: (() => void)[] = [];
  #stopped: Promise<void> | undefined;
  /** When `stop` loses patience with handlers, and when it must resolve. */
  #abortAt = Number.POSITIVE_INFINITY;
  #endAt = Number.POSITIVE_INFINITY;
  #stirred = false;
  #sliceEnd = 0;
  #offset = Date.now() - performance.now();

  constructor(engine: Engine, handlers: HandlerMap, { fair, burst, lease }: DispatchOptions, once: boolean) {
    this.engine = engine;
    this.once = once;
    this.pools = new Pools({ fair, burst });
    this.outlets = new Outlets(this, handlers);
    this.leases = new Leases(this, lease);
    this.poller = new Poller(this);
    this.claimer = new Claimer(this);
    this.runner = new Runner(this);
    this.recorder = new Recorder(this);
    this.upkeep = new Upkeep(this);
    this.outlets.follow();
    // Every other timer lets the process exit, and this one keeps it alive until the worker stops.
    const keepAlive = setInterval(() => {}, 2 ** 30);
    this.#detach.push(() => clearInterval(keepAlive));
    if (!once) this.#detach.push(engine.store.listen(this.poller.hear), engine.clock.attach(this));
    this.poller.request();
  }

  now(tick: number = performance.now()): number {
    return this.engine.clock.stored() ?? Math.floor(tick + this.#offset);
  }

  setTime(now: number): void {
    if (this.engine.clock.stored() === null) this.#offset = now - performance.now();
    if (this.once) this.claimer.dueBy ??= now;
  }

  stir(): void {
    if (this.#stirred) return;
    this.#stirred = true;
    if (performance.now() < this.#sliceEnd) queueMicrotask(this.#dispatch);
    else {
      setImmediate(this.#startSlice);
      // What ends later was waiting for I/O. Starting its successors together, after all the reads, is much cheaper.
      setImmediate(this.#endSlice);
    }
  }

  /** Polls and works until a pass over every lane finds nothing to do. */
  async catchUp(): Promise<boolean> {
    const progress = (): number => this.claimer.claimed + this.upkeep.progress + this.poller.progress;
    const start = progress();
    const idle = (): Promise<void> => this.#until(() => this.stopping || !this.#busy());
    for (let before = -1; !this.stopping && before !== progress(); ) {
      await idle();
      before = progress();
      this.poller.rewind();
      do {
        await this.poller.pollNow();
        await idle();
      } while (!this.stopping && this.poller.paging && this.claimer.quota > 0);
    }
    return progress() !== start;
  }

  /** Does what is due and stops. `prepare` runs first, within the time-out. */
  async runOnce(
    limit: number | undefined,
    timeout: number | undefined,
    prepare: () => Promise<unknown>,
  ): Promise<void> {
    this.claimer.quota = limit ?? Number.POSITIVE_INFINITY;
    let cancel = (): void => {};
    const timedOut = new Promise<void>((resolve) => {
      // Stopping early leaves the handlers that are running a fifth of the time.
      if (timeout !== undefined) cancel = realClock.after(timeout * 0.8, () => resolve(this.stop(timeout * 0.2)));
    });
    try {
      await Promise.race([prepare().then(() => this.catchUp()), timedOut]);
    } finally {
      cancel();
      await (this.#stopped ?? this.stop(1000));
    }
  }

  /** A second call can bring the deadline forward. */
  stop(timeout: number): Promise<void> {
    const now = performance.now();
    this.#abortAt = Math.min(this.#abortAt, now + timeout - Math.min(timeout / 10, 500));
    this.#endAt = Math.min(this.#endAt, Math.max(now + timeout, this.#abortAt + LAST_WRITES));
    this.#stopped ??= this.#stop();
    return this.#stopped;
  }

  readonly #startSlice = (): void => {
    this.#sliceEnd = performance.now() + SLICE;
    this.#dispatch();
  };

  readonly #endSlice = (): void => {
    this.#sliceEnd = 0;
  };

  readonly #dispatch = (): void => {
    while (this.pools.grant());
    this.#stirred = false;
    this.claimer.plan();
  };

  /** Whether anything will happen without time passing on the clock. */
  #busy(): boolean {
    const { claimer, runner, recorder, poller, upkeep } = this;
    if (this.#stirred || claimer.inFlight + claimer.sweeps.size > 0 || recorder.busy || poller.busy || upkeep.busy)
      return true;
    const { patience } = this.engine.clock;
    if (runner.running.size > runner.olderThan(patience)) return true;
    if ([...this.tasks.values()].some(({ run }) => run && performance.now() - run.startedAt < patience)) return true;
    if (this.engine.clock.stored() !== null) return false;
    // `runDue` follows a rate as long as its steps are short.
    const paced = [...this.outlets.byId.values()].some(({ block, lanes }) =>
      [...lanes.values()].some((lane) => lane.ready && (block.brief || lane.block?.brief)),
    );
    return this.stock.count > 0 || recorder.owing || (paced && claimer.quota > 0);
  }

  async #until(done: () => boolean): Promise<void> {
    for (let turns = 0; !done(); turns++) await (turns < 20 ? turn() : sleep(turns < 500 ? 1 : 10));
  }

  async #stop(): Promise<void> {
    const { claimer, runner, recorder, poller, upkeep } = this;
    this.stopping = true;
    poller.stop();
    const tasks = [...this.tasks.values()];
    for (const task of tasks) task.retire();
    // A handler may have called this, from inside the lane that is starting it.
    await undefined;
    for (const outlet of this.outlets.byId.values()) outlet.giveBack();

    const finished = (): boolean => runner.running.size === 0 && tasks.every(({ slots }) => slots === 0);
    await this.#until(() => finished() || performance.now() >= this.#abortAt);
    runner.stop();
    for (const { run } of tasks)
      run?.abort(new PostriderError('STOPPED', 'The worker stopped before the task had finished.'));

    const byEnd = (done: () => boolean): Promise<void> => this.#until(() => done() || performance.now() >= this.#endAt);
    await byEnd(() => claimer.inFlight === 0 && !recorder.busy && !recorder.owing);
    recorder.flush();
    let closed = false;
    void Promise.all([upkeep.signOff(), this.outlets.dismiss()]).then(() => (closed = true));
    // With every outcome stored, a silent database is not worth the whole time-out.
    this.#endAt = Math.min(this.#endAt, performance.now() + 2000);
    await byEnd(() => closed && !recorder.busy && !poller.busy && !upkeep.busy);
    recorder.stop();
    claimer.stop();
    this.leases.stop();
    for (const detach of this.#detach) detach();
  }
}
