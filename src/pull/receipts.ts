import { PostriderError, show } from '../errors.js';
import { deliveryId, isId, parseDeliveryId } from '../ids.js';
import type { Hold } from '../store/records.js';

/** A receipt names a delivery and the claim that holds it, so any instance can act on it. */
export function receiptOf(hold: Hold): string {
  return `${deliveryId(hold)}.${hold.token}`;
}

export function holdOf(receipt: string): Hold & { token: string } {
  const [, id = '', token = ''] = /^([^.]*)\.(.*)$/.exec(receipt) ?? [];
  const ref = parseDeliveryId(id);
  if (ref && isId(token)) return { ...ref, token };
  throw new PostriderError('INVALID_OPTION', `A receipt must be one that a claim gave; got ${show(receipt)}.`);
}
