import { createHmac, createSecretKey, type KeyObject, randomBytes } from 'node:crypto';
import { z } from 'zod';

const PREFIX = /^whsec_/;

/** Makes a signing secret, in the form that Standard Webhooks libraries take. */
export function generateSigningSecret(): string {
  return `whsec_${randomBytes(32).toString('base64')}`;
}

const bytesOf = (secret: string): Buffer => Buffer.from(secret.replace(PREFIX, ''), 'base64');

/** The key that a checked secret stands for. */
export function keyOf(secret: string): KeyObject {
  return createSecretKey(bytesOf(secret));
}

const EXPECTED = 'Expected "whsec_" and 16 to 64 random bytes in base64. generateSigningSecret() makes such a secret.';

/** The schema of one secret. */
export const signingSecret = z.string({ error: EXPECTED }).refine((secret) => {
  const key = bytesOf(secret);
  return key.length >= 16 && key.length <= 64 && key.toString('base64') === secret.replace(PREFIX, '');
}, EXPECTED);

/** The value of `webhook-signature`, which holds one signature for each key. */
export function sign(keys: readonly KeyObject[], id: string, timestamp: string, body: Buffer): string {
  return keys
    .map((key) => `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.`).update(body).digest('base64')}`)
    .join(' ');
}
