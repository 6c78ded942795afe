import type { Delivery } from '../answers.js';
import { get } from '../api.js';
import { counted } from '../format.js';
import type { Params } from '../route.js';

/** Deliveries to change: the filter that selects them, how many that was a moment ago, and what they share. */
export interface Selection {
  filter: object;
  count: number;
  capped?: boolean;
  where: string;
  /** The delivery, if the selection is of that one alone. */
  only?: Delivery;
}

const FIELDS: Record<string, string> = { contains: 'data that holds', error: 'an error that holds' };

export const justThis = (only: Delivery): Selection => ({
  filter: { id: only.id },
  count: 1,
  where: `Delivery ${only.id} to ${only.queue}.`,
  only,
});

/** Counts all that match and are in one of the states, on every page. */
export async function allMatching(fields: Params, state: Delivery['state'][]): Promise<Selection> {
  const given = Object.entries(fields).filter(([, value]) => value);
  const filter = { ...Object.fromEntries(given), state };
  const shared = given.map(([name, value]) => `${FIELDS[name] ?? name} "${value}"`).join(' and ');
  const where = `All that are ${state.join(' or ')}, ${shared ? `with ${shared}` : 'in every queue'}.`;
  return { ...(await get('deliveries/count', filter)), filter, where };
}

export const deliveries = (count: number): string => counted(count, 'delivery', 'deliveries');

/** As "this delivery", "120 deliveries" or "over 100,000 deliveries". */
export function named({ count, capped, only }: Selection): string {
  return only ? 'this delivery' : `${capped ? 'over ' : ''}${deliveries(count)}`;
}
