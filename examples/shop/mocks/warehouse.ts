import { randomBytes } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import type { Order } from '../shop.js';
import { serve } from './http.js';

/** A warehouse that ships an order only if the Standard Webhooks library accepts the request's signature. */
export async function startWarehouse(onShip: (order: Order) => void) {
  const signingSecret = `whsec_${randomBytes(32).toString('base64')}`;
  const verifier = new Webhook(signingSecret);
  const server = await serve((body, headers) => {
    onShip((verifier.verify(body, headers as Record<string, string>) as { data: Order }).data);
    return 204;
  });
  return { ...server, signingSecret };
}
