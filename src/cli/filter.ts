import type { DeliveryFilter } from '../admin/filter.js';
import { milliseconds } from '../policy/duration.js';
import type { Flags } from './config/connection.js';
import { onlyGiven } from './given.js';

/** The flags of a command that takes a filter. */
export interface FilterFlags extends Flags, Omit<DeliveryFilter, 'since' | 'until'> {
  since?: string;
  until?: string;
}

/** A date is left for the engine to read, and anything else is a time ago. */
function timeOf(text: string | undefined, flag: string): string | number | undefined {
  return text === undefined || /^\d{4}-/.test(text) ? text : Math.max(0, Date.now() - milliseconds(text, flag));
}

export function filterOf(flags: FilterFlags): DeliveryFilter {
  const { id, messageId, queue, topic, tenant, key, state } = flags;
  const times = { since: timeOf(flags.since, '--since'), until: timeOf(flags.until, '--until') };
  return onlyGiven({ id, messageId, queue, topic, tenant, key, state, ...times });
}
