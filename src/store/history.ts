/** Sums over time, from which charts and metrics are made. */

/** An amount to add to one metric over one span. A `step` of 0 is all time, and a `queue` of 0 is every queue. */
export type Sum = [step: number, startsAt: number, queue: number, metric: string, value: number];

/** The messages after id `from`, up to `to`. */
export interface IdSpan {
  from: string;
  to: string;
}

/** Messages that have been published and not yet added to the sums. */
export interface Uncounted extends IdSpan {
  /** How many went to the same queues in each minute. */
  groups: [minute: number, queues: number[], count: number][];
  /** There are further messages past `to`. */
  more: boolean;
  /** False while an open transaction may still commit an id below `to`. */
  final: boolean;
}

export interface SumFilter {
  step: number;
  since: number;
  queue?: number | undefined;
}

export interface HistoryStore {
  /** With `counted`, it also moves the cursor of `uncounted`, and adds nothing if somebody else has moved it. */
  add(sums: Sum[], counted?: IdSpan): Promise<void>;
  uncounted(limit: number): Promise<Uncounted>;
  read(filter: SumFilter): Promise<Sum[]>;
  /** For each queue, one metric's sum and the sum of all metrics. */
  shares(filter: SumFilter, metric: string): Promise<[queue: number, own: number, total: number][]>;
  /** Deletes a batch of one step's old sums. True if there may be more. */
  prune(step: number, before: number): Promise<boolean>;
}

/** How many rows one statement prunes. */
export const PRUNED_AT_ONCE = 5000;
