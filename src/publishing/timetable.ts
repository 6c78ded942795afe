import { Cron } from 'croner';
import { PostriderError, show } from '../errors.js';
import { Vault } from '../secrets.js';
import { type Draft, draft } from './draft.js';
import { type Schemas, validate } from './schemas.js';

/** A message that is published once for each slot of a cron expression, however many processes run. */
export interface ScheduleOptions<Topic extends string = string> {
  /** Five fields, or six with seconds first. */
  cron: string;
  /** An IANA name. Default `'UTC'`. */
  timeZone?: string;
  topic: Topic;
  /** Default `null`. */
  data?: unknown;
  tenant?: string;
}

/** A checked schedule. */
export interface Timetable {
  name: string;
  cron: string;
  timeZone: string;
  message: Draft;
  /** The first slot after this time, or Infinity. */
  after(time: number): number;
}

export async function timetable(schemas: Schemas, name: string, options: ScheduleOptions): Promise<Timetable> {
  const { cron, timeZone = 'UTC', topic, data = null, tenant } = options;
  const message = draft({ vault: new Vault([]), idempotencyWindow: 0 }, topic, data, { tenant });
  const schema = schemas.require(topic);
  if (schema) await validate(schema, topic, JSON.parse(message.json));
  try {
    const slots = new Cron(cron, { timezone: timeZone });
    // Croner would read a date here as a single run.
    if (cron.includes(':') || !slots.nextRun()) throw new Error('it does not recur');
    const after = (time: number): number => slots.nextRun(new Date(time))?.getTime() ?? Number.POSITIVE_INFINITY;
    return { name, cron, timeZone, message, after };
  } catch (error) {
    const reason = (error as Error).message;
    throw new PostriderError(
      'INVALID_OPTION',
      `Schedule "${name}": cron ${show(cron)} in ${show(timeZone)} is not valid: ${reason}`,
    );
  }
}

/** The last slot after `last` and not after `now`. It looks back over a growing span, so a long gap costs little. */
export function latestSlot({ after }: Timetable, last: number, now: number): number | undefined {
  for (let span = 1000; ; span *= 2) {
    const from = Math.max(last, now - span);
    let latest: number | undefined;
    for (let slot = after(from); slot <= now; slot = after(slot)) latest = slot;
    if (latest !== undefined || from === last) return latest;
  }
}
