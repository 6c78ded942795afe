import { createHash } from 'node:crypto';

/** Stands for a text in a delivery's progress, which is small and stored in clear, while the text may hold a secret. */
export function fingerprint(text: string): string {
  return createHash('sha256').update(text).digest('base64url').slice(0, 11);
}
