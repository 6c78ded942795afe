import { createHmac } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { keyOf, sign } from '../../src/destinations/webhook/signature.js';

test('signatures are the HMAC of any body, for keys of every allowed length, used again and again', () => {
  const secret = fc.uint8Array({ minLength: 16, maxLength: 64, size: 'max' });
  const text = fc.string({ unit: 'binary', maxLength: 200, size: 'max' });
  const property = fc.property(
    fc.array(secret, { minLength: 1, maxLength: 3 }),
    fc.array(text, { minLength: 2, maxLength: 2 }),
    (secrets, texts) => {
      const keys = secrets.map((bytes) => keyOf(`whsec_${Buffer.from(bytes).toString('base64')}`));
      for (const body of texts) {
        const expected = secrets.map((bytes) => createHmac('sha256', bytes).update(`7_a.123.${body}`).digest('base64'));
        expect(sign(keys, '7_a', '123', Buffer.from(body))).toBe(expected.map((digest) => `v1,${digest}`).join(' '));
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});
