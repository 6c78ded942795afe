import { serve } from './http.js';

/** What the processor answers to each attempt on a test card. The last answer repeats. */
export const CARDS = {
  good: [200],
  flaky: [503, 'hang', 200],
  unlucky: [503],
  declined: [402],
} as const;

/** A card processor that sometimes answers 503 or hangs. */
export function startCards() {
  const tries = new Map<unknown, number>();
  return serve((body, { 'idempotency-key': payment }) => {
    const answers = CARDS[JSON.parse(body).card as keyof typeof CARDS];
    const before = tries.get(payment) ?? 0;
    if (before + 1 < answers.length) tries.set(payment, before + 1);
    else tries.delete(payment);
    return answers[before]!;
  });
}
