import { DEBOUNCE, DIGEST } from '../workload.js';
import { byKey, type Delivery, isFinal } from './history.js';
import { precedes } from './order.js';

const firstSent = (deliveries: Delivery[]): number => Math.min(...deliveries.map(({ batch }) => batch.sentAt));

/** Where a digest mixed keys, was too large or too early, or shared a message with another. */
export function* wrongDigests(deliveries: Delivery[]): Generator<string> {
  for (const ofKey of byKey(deliveries, 'digests')) {
    for (const { name, script, attempts } of ofKey) {
      const [first] = attempts;
      if (!first) continue;
      // A retry leaves out the members that have ended, so the largest is the digest as it was made.
      const digests = attempts.map(({ digest = [] }) => digest);
      const whole = digests.reduce((a, b) => (b.length > a.length ? b : a));
      const members = ofKey.filter((other) => whole.includes(other.script.ref));
      if (digests.some((digest) => !digest.includes(script.ref))) yield `${name} ran outside a digest`;
      else if (digests.flat().some((ref) => !whole.includes(ref))) yield `${name} was in two digests`;
      else if (members.length < whole.length) yield `${name} was in a digest with another key`;
      else if (whole.length > DIGEST.size) yield `${name} was in a digest of ${whole.length}`;
      else if (whole.length < DIGEST.size && first.start < firstSent(members) + DIGEST.wait)
        yield `${name} was in a digest that was neither full nor due`;
    }
  }
}

/** Where a debounced message ran too soon, or was dropped although nothing as late was delivered after it was sent. */
export function* wrongDebouncing(deliveries: Delivery[], convicts: Set<Delivery>): Generator<string> {
  for (const ofKey of byKey(deliveries, 'index')) {
    const earliestForced = firstSent(ofKey) + DEBOUNCE.maxWait;
    for (const delivery of ofKey) {
      const { name, batch, attempts } = delivery;
      const standsIn = (other: Delivery): boolean =>
        !precedes(other, delivery) &&
        (convicts.has(other) || other.attempts.some((attempt) => isFinal(attempt) && attempt.start >= batch.sentAt));
      if (batch.committed && !ofKey.some(standsIn)) yield `${name} was dropped, and nothing later was delivered`;
      if (attempts.some(({ start }) => start < Math.min(batch.sentAt + DEBOUNCE.wait, earliestForced)))
        yield `${name} ran before its wait was over`;
    }
  }
}
