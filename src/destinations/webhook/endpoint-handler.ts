import type { Delivery, Handler } from '../../api/delivery.js';
import { LONGEST_TIMEOUT } from '../options.js';
import { Courier, Gone } from './courier.js';
import type { Settings } from './endpoint.js';
import { type Guard, guardedConnector } from './guard.js';
import { keyOf, type SigningKey } from './signature.js';
import { type Target, targetOf } from './target.js';

function prepare({ url, headers, secret, retiring }: Settings): {
  target: Target;
  keys: (SigningKey & { until: number })[];
} {
  const secrets = [{ secret, until: Number.POSITIVE_INFINITY }, ...retiring];
  return { target: targetOf(url, headers), keys: secrets.map(({ secret, until }) => ({ ...keyOf(secret), until })) };
}

/** One handler for all endpoints: each delivery brings its endpoint's settings along. */
export function endpointHandler(
  guard: Guard,
  onGone: (queue: string, url: string, reason: string) => Promise<void>,
): Handler {
  // The deadline is left to each queue's `timeout`, which also tells the scheduler to keep a hanging endpoint apart.
  const courier = new Courier(LONGEST_TIMEOUT, guardedConnector(guard));
  const prepared = new WeakMap<Settings, ReturnType<typeof prepare>>();

  const handler = async (delivery: Delivery): Promise<void> => {
    const settings = delivery.settings as Settings | undefined;
    if (!settings) throw new Error(`Queue "${delivery.queue}" is no endpoint, but has their prefix. Rename it.`);
    if (!prepared.has(settings)) prepared.set(settings, prepare(settings));
    const { target, keys } = prepared.get(settings)!;
    const current = keys.filter(({ until }) => until > Date.now());
    try {
      await courier.post(delivery, target, current);
    } catch (error) {
      // The delivery fails in the ordinary way, so it is still there if the endpoint is enabled again.
      if (error instanceof Gone)
        await onGone(delivery.queue, settings.url, error.message).catch((fault) =>
          delivery.note(`While disabling the endpoint: ${fault}`),
        );
      throw error;
    }
  };
  return Object.assign(handler, { close: () => courier.close() });
}
