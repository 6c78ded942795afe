import { Alarm, type Clock } from '../clock.js';

const FIRST_WAIT = 1000;
const LONGEST_WAIT = 30_000;

/** Keeps a lane or a queue still during an outage, but for one probe at a time at growing intervals. */
export class Hold {
  /** The present interval between probes. */
  wait = 0;
  readonly #alarm: Alarm;

  constructor(clock: Clock, onProbeDue: () => void) {
    this.#alarm = new Alarm(clock, onProbeDue);
  }

  /** How many attempts may run. */
  get slots(): number {
    return this.#alarm.pending ? 0 : 1;
  }

  /** `sharers` is the number of holds that probe the same queue, and that together keep to the pace of one. */
  extend(sharers: number): void {
    this.wait = Math.min(this.wait * 2 || FIRST_WAIT, LONGEST_WAIT);
    this.#alarm.clear();
    this.#alarm.set(this.wait * sharers);
  }

  lift(): void {
    this.#alarm.clear();
  }
}
