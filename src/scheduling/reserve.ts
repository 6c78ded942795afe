/**
 * Who may use the fair pool. A running handler cannot be interrupted, so the only protection against those that hang is
 * to leave slots free. The likelier a lane is to give a slot back soon, the fewer it has to leave.
 */

/** What is known of a lane that wants a slot. */
export type Standing =
  /** Its last attempts were quick, and it holds no slot. */
  | 'quick-and-idle'
  | 'quick'
  /** Its attempts take a second or two. */
  | 'brief'
  /** None of its attempts has ended yet, it holds no slot, and it did not arrive among many like it. */
  | 'new'
  | 'new-in-crowd'
  | 'slow'
  /** It holds many slots already. */
  | 'bursting';

/** Attempts that take less than this many milliseconds. */
export const QUICK = 250;
const BRIEF = 2000;

/**
 * How long a lane's attempts are taken to last, once one more has ended. A pause of the process lengthens whatever runs
 * in it, so a quick lane stays quick through a few attempts that were only brief.
 */
export function nextDuration(known: number | undefined, latest: number): number {
  const mayBeAPause = known !== undefined && known < QUICK && latest >= QUICK && latest < BRIEF;
  return mayBeAPause ? known + (latest - known) / 8 : latest;
}

/** Of 16 fair slots, how many a lane must leave free: in a queue that runs only quick lanes, and in any other. */
const LEAVE_FREE: Record<Exclude<Standing, 'bursting'>, [calm: number, otherwise: number]> = {
  'quick-and-idle': [0, 0],
  quick: [3, 3],
  brief: [6, 6],
  new: [1, 5],
  'new-in-crowd': [5, 8],
  slow: [10, 10],
};
/** Of 16 fair slots, how many a queue must leave to the others, however quick its lanes have been. */
const LEAVE_TO_OTHER_QUEUES = 2;

export interface PoolSizes {
  fair: number;
  burst: number;
}

/** The table above, scaled to a worker's pools. */
export class Reserve {
  /** The most slots that one queue may hold. */
  readonly queueLimit: number;
  readonly #fair: number;
  readonly #scale: number;
  readonly #manySlots: number;

  constructor({ fair, burst }: PoolSizes) {
    this.#fair = fair;
    // Beside a small burst pool, no more than a quarter of all the slots is kept back.
    this.#scale = Math.min(fair, (fair + burst) / 4) / 16;
    this.#manySlots = Math.max(1, Math.min(fair / 2, burst + 1));
    this.queueLimit = fair + burst - Math.floor(LEAVE_TO_OTHER_QUEUES * this.#scale);
  }

  /** `duration` is that of its last attempts or of the oldest that it runs, whichever is longer, once one has ended. */
  standingOf(held: number, duration: number | undefined, inCrowd: boolean): Standing {
    if (held >= this.#manySlots) return 'bursting';
    if (duration === undefined) return held > 0 ? 'slow' : inCrowd ? 'new-in-crowd' : 'new';
    if (duration < QUICK) return held > 0 ? 'quick' : 'quick-and-idle';
    return duration < BRIEF ? 'brief' : 'slow';
  }

  /** A lane may take a fair slot only while more than this many are free. */
  mustLeave(standing: Standing, queue: { slowLanes: number; quickLanes: number }): number {
    if (standing === 'bursting') return this.#fair - 1;
    // The last slot is for a queue that runs nothing quick, which lanes that hang may have put far over its share.
    if (standing === 'quick-and-idle' && queue.quickLanes > 0) return Math.floor(this.#scale);
    return Math.floor(LEAVE_FREE[standing][queue.slowLanes === 0 ? 0 : 1] * this.#scale);
  }
}
