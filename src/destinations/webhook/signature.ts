import { hash, randomBytes } from 'node:crypto';
import { z } from 'zod';

const PREFIX = /^whsec_/;

/** Makes a signing secret, in the form that Standard Webhooks libraries take. */
export function generateSigningSecret(): string {
  return `whsec_${randomBytes(32).toString('base64')}`;
}

const BLOCK = 64;
const DIGEST = 32;
const ROOM_FOR_KEY = ' '.repeat(BLOCK);

const bytesOf = (secret: string): Buffer => Buffer.from(secret.replace(PREFIX, ''), 'base64');

/** HMAC's two padded forms of a key (RFC 2104). The outer one has room for the inner digest. */
export interface SigningKey {
  inner: Uint8Array;
  outer: Buffer;
}

/** The key that a checked secret stands for. */
export function keyOf(secret: string): SigningKey {
  const block = Buffer.concat([bytesOf(secret)], BLOCK);
  return {
    inner: block.map((byte) => byte ^ 0x36),
    outer: Buffer.concat([block.map((byte) => byte ^ 0x5c)], BLOCK + DIGEST),
  };
}

const EXPECTED = 'Expected "whsec_" and 16 to 64 random bytes in base64. generateSigningSecret() makes such a secret.';

/** The schema of one secret. */
export const signingSecret = z.string({ error: EXPECTED }).refine((secret) => {
  const key = bytesOf(secret);
  return key.length >= 16 && key.length <= BLOCK && key.toString('base64') === secret.replace(PREFIX, '');
}, EXPECTED);

/**
 * The body's bytes, and the value of `webhook-signature`: one for each key. Two plain hashes take half as long as
 * `createHmac` does. `id` and `timestamp` are ASCII.
 */
export function sign(
  keys: readonly SigningKey[],
  id: string,
  timestamp: string,
  text: string,
): { body: Buffer; signature: string } {
  const start = `${ROOM_FOR_KEY}${id}.${timestamp}.`;
  const bytes = Buffer.from(start + text);
  const signatures = keys.map(({ inner, outer }) => {
    bytes.set(inner);
    outer.write(hash('sha256', bytes, 'binary'), BLOCK, 'binary');
    return `v1,${hash('sha256', outer, 'base64')}`;
  });
  return { body: bytes.subarray(start.length), signature: signatures.join(' ') };
}
