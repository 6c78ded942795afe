import { type Flags, withPostrider } from '../config/connection.js';
import { Failure } from '../failure.js';
import { report } from '../output.js';

export function wait(id: string, flags: Flags & { timeout?: string }): Promise<void> {
  return withPostrider(flags, async (post) => {
    const item = await post.deliveries.wait(id, { timeout: flags.timeout });
    const { state, result, history } = item;
    const delivered = state === 'delivered';
    report(flags, item, delivered ? (result === undefined ? 'Delivered.' : JSON.stringify(result)) : []);
    const error = history.findLast((step) => step.error)?.error;
    if (!delivered) throw new Failure(`Delivery ${id} is ${state}${error ? `: ${error}` : '.'}`);
  });
}
