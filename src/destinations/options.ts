import { z } from 'zod';
import { positiveDuration } from '../api/check.js';

/** An hour. */
export const LONGEST_TIMEOUT = 3_600_000;

/** The deadline of one exchange with a server. */
export const timeout = positiveDuration.refine((ms) => ms <= LONGEST_TIMEOUT, 'It must be an hour at most.');

/** Extra headers, less those that the destination must write itself. */
export function headers(reserved: RegExp, value: z.ZodString = z.string()): z.ZodRecord<z.ZodString, z.ZodString> {
  const name = z
    .string()
    .regex(/^[\w-]{1,76}$/, 'A header name is made of letters, digits, "-" and "_".')
    .refine((text) => !reserved.test(text), 'Postrider writes this header itself: leave it out.');
  return z.record(name, value);
}
