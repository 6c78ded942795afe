import type { Delivery, Handler } from '../../api/delivery.js';
import { LONGEST_TIMEOUT } from '../options.js';
import { Courier, Gone } from './courier.js';
import type { Settings } from './endpoint.js';
import { type Guard, guardedConnector } from './guard.js';
import { keyOf } from './signature.js';
import { type Target, targetOf } from './target.js';

/** One handler for all endpoints: each delivery brings its endpoint's settings along. */
export function endpointHandler(
  guard: Guard,
  onGone: (queue: string, url: string, reason: string) => Promise<void>,
): Handler {
  // The deadline is left to each queue's `timeout`, which also tells the scheduler to keep a hanging endpoint apart.
  const courier = new Courier(LONGEST_TIMEOUT, guardedConnector(guard));
  const targets = new WeakMap<Settings, Target>();

  const handler = async (delivery: Delivery): Promise<void> => {
    const settings = delivery.settings as Settings | undefined;
    if (!settings) throw new Error(`Queue "${delivery.queue}" is no endpoint, but has their prefix. Rename it.`);
    const { url, headers, secret, retiring } = settings;
    if (!targets.has(settings)) targets.set(settings, targetOf(url, headers));
    const secrets = [secret, ...retiring.filter(({ until }) => until > Date.now()).map((old) => old.secret)];
    try {
      await courier.post(delivery, targets.get(settings)!, secrets.map(keyOf));
    } catch (error) {
      // The delivery fails in the ordinary way, so it is still there if the endpoint is enabled again.
      if (error instanceof Gone)
        await onGone(delivery.queue, url, error.message).catch((fault) =>
          delivery.note(`While disabling the endpoint: ${fault}`),
        );
      throw error;
    }
  };
  return Object.assign(handler, { close: () => courier.close() });
}
