import type { Crew } from './crew.js';

/** How much of a pool is in use. */
export interface PoolUse {
  used: number;
  size: number;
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
}

export function poolUse({ pools: { used, size } }: Crew): Pick<WorkerReport, 'fair' | 'burst'> {
  return { fair: { used: used.fair, size: size.fair }, burst: { used: used.burst, size: size.burst } };
}

export function reportOf(crew: Crew): Omit<WorkerReport, 'id' | 'host' | 'pid'> {
  const { outlets, recorder, runner } = crew;
  return {
    queues: outlets.names,
    ...poolUse(crew),
    ...recorder.totals,
    starts: runner.starts,
    lateness: Math.round(runner.lateness),
  };
}
