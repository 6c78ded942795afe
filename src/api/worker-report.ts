/** How much of a pool is in use. */
export interface PoolUse {
  used: number;
  size: number;
}

/** Trouble with a queue's destination, as one worker has met it. */
export interface ReportedOutage {
  queue: string;
  /** In epoch milliseconds. */
  since: number;
  reason: string;
  /** The first hundred tenants whose lanes are held, with `''` for no tenant. Nothing if the whole queue is held. */
  tenants?: string[] | undefined;
}

/** What a worker tells the store every five seconds. Counts run from its start. */
export interface WorkerReport {
  id: string;
  host: string;
  pid: number;
  /** The names in its `handlers`. */
  queues: string[];
  fair: PoolUse;
  burst: PoolUse;
  delivered: number;
  failed: number;
  dead: number;
  expired: number;
  /** Attempts started, and the sum of the milliseconds by which they started after their due time. */
  starts: number;
  lateness: number;
  outages: ReportedOutage[];
}

/** What a process tells the store while consumers pull through it. */
export interface ConsumerReport {
  /** The queues that have been asked for lately. */
  pulled: string[];
}
