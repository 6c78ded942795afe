import type { Delivery, Handler } from 'postrider';
import { onTestFinished } from 'vitest';

/** A delivery to hand straight to a handler. Its notes gather in `notes`. */
export function deliveryOf(data: unknown = {}, fields: Partial<Delivery> = {}) {
  const notes: string[] = [];
  return {
    id: '7',
    messageId: '3',
    queue: 'thanks',
    topic: 'order/paid',
    data,
    json: JSON.stringify(data),
    headers: {},
    attempt: 1,
    publishedAt: new Date('2030-01-02T03:04:05.678Z'),
    signal: new AbortController().signal,
    note: (text: string) => notes.push(text),
    notes,
    ...fields,
  } as Delivery & { notes: string[] };
}

/** Closes the handler when the test ends. */
export function closing(handler: Handler): Handler {
  onTestFinished(async () => void (await handler.close?.()));
  return handler;
}

/** Runs one attempt. Gives `'delivered'`, or the name and message of what was thrown. */
export async function attempt(handler: Handler, delivery: Delivery = deliveryOf()): Promise<string> {
  try {
    await handler(delivery);
    return 'delivered';
  } catch (error) {
    return String(error);
  }
}
