import type { Engine } from '../engine.js';
import type { Claimer } from './claimer.js';
import type { Leases } from './leases.js';
import type { Outlets } from './outlets.js';
import type { Poller } from './poller.js';
import type { Pools } from './pools.js';
import type { Recorder } from './recorder.js';
import type { Runner } from './runner.js';
import type { Stock } from './stock.js';
import type { Upkeep } from './upkeep.js';

/**
 * The parts of one worker, which call on each other. A delivery passes through them in this order: the poller finds
 * its lane, the pools give the lane a slot, the claimer takes it under a lease, the runner calls its handler, and the
 * recorder stores the outcome.
 */
export interface Crew {
  readonly engine: Engine;
  readonly poller: Poller;
  readonly outlets: Outlets;
  readonly pools: Pools;
  readonly claimer: Claimer;
  readonly stock: Stock;
  readonly leases: Leases;
  readonly runner: Runner;
  readonly recorder: Recorder;
  readonly upkeep: Upkeep;
  /** It was started by `runDue`, and waits for nothing new. */
  readonly once: boolean;
  readonly stopping: boolean;
  /** Asks for free slots to be handed out and for claims to be made, very soon. */
  stir(): void;
  /** The database's time as well as it is known here, or the test clock's. `tick` is a reading of `performance.now`. */
  now(tick?: number): number;
  /** Takes note of the database's time, as a reply has just given it. */
  setTime(now: number): void;
}
