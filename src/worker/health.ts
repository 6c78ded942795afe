import { check, options, positiveDuration } from '../api/check.js';
import type { Duration } from '../policy/duration.js';
import type { Crew } from './crew.js';
import type { Outlet } from './outlet.js';
import { type PoolUse, poolUse } from './report.js';

/** When a worker counts as stalled. */
export interface HealthOptions {
  /** How long it may go without a good claim round, or fail to store outcomes. Default `'15s'`. */
  maxSilence?: Duration;
  /** How long a due delivery may wait while its queue starts nothing. Default `'1m'`. */
  maxDueAge?: Duration;
}

/** Whether a worker is delivering. */
export interface Health {
  healthy: boolean;
  /** What is wrong, in words. */
  problems: string[];
  /** When it last polled, and claimed if there was work, without an error. */
  lastClaimRound: Date;
  /** For how many milliseconds the oldest delivery that it knows of has been due. */
  oldestDueAge: number;
  running: number;
  fair: PoolUse;
  burst: PoolUse;
}

const healthOptions = options({
  maxSilence: positiveDuration.prefault('15s'),
  maxDueAge: positiveDuration.prefault('1m'),
});

/** Waiting on purpose, for a pause, a limit or an outage, is not a stall. */
function dueAge(
  { open, lanes, queue, outages, block, fair, burst }: Outlet,
  now: number,
): { age: number; excused: boolean } {
  let age = 0;
  let excused = true;
  const { limits } = queue.rules;
  for (const lane of open ? lanes.values() : []) {
    if (!lane.ready) continue;
    age = Math.max(age, now - lane.dueSince);
    excused &&=
      lane.hold !== undefined ||
      lane.block?.active === true ||
      lane.slots >= (limits?.tenant.concurrency ?? Number.NaN);
  }
  const capped = block.active || fair + burst >= (limits?.queue.concurrency ?? Number.NaN);
  return { age, excused: excused || capped || outages.breaker !== undefined };
}

export function healthOf(crew: Crew, given: HealthOptions): Health {
  const { maxSilence, maxDueAge } = check(healthOptions, given, 'health');
  const tick = performance.now();
  const now = crew.now(tick);
  const silence = tick - Math.min(crew.poller.lastGood, crew.claimer.failingSince ?? tick);
  const unstored = tick - (crew.recorder.failingSince ?? tick);
  const seconds = (ms: number): string => `${Math.round(ms / 1000)} s`;
  const problems = crew.stopping ? ['The worker has been stopped'] : [];
  if (silence > maxSilence) problems.push(`No claim round has succeeded for ${seconds(silence)}`);
  if (unstored > maxSilence) problems.push(`No outcome could be stored for ${seconds(unstored)}`);
  let oldestDueAge = 0;
  for (const outlet of crew.outlets.byId.values()) {
    const { age, excused } = dueAge(outlet, now);
    oldestDueAge = Math.max(oldestDueAge, Math.round(age));
    if (!excused && Math.min(age, now - outlet.lastStart) > maxDueAge) {
      problems.push(`Queue "${outlet.queue.name}" has had deliveries due for ${seconds(age)} and is starting none`);
    }
  }
  const lastClaimRound = new Date(Date.now() - silence);
  return {
    healthy: problems.length === 0,
    problems,
    lastClaimRound,
    oldestDueAge,
    running: crew.runner.running.size,
    ...poolUse(crew),
  };
}
