import type { BatchHandler, Delivery } from '../api/delivery.js';
import { Outage } from '../api/verdicts.js';
import { Connections } from '../destinations/connections.js';
import { batch } from '../worker/batch.js';
import { envelopeOf, type Sender } from './envelope.js';
import { Line, type Link } from './line.js';

const UNANSWERED = Symbol('unanswered');

interface Settings extends Sender {
  batch: number;
  timeout: number;
}

/** A handler that sends batches over the link that `dial` opens, and counts only what the broker confirms. */
export function relay(settings: Settings, dial: () => Promise<Link>): BatchHandler {
  const lines = new Connections(
    () => new Line(dial),
    (line) => line.close(),
  );
  const handler = batch({ size: settings.batch }, (deliveries) =>
    lines.use(async (line) => {
      const link = await line.link().catch((cause) => {
        throw new Outage(`Cannot connect to ${settings.place}`, { cause });
      });
      return sendAll(link, deliveries, settings);
    }),
  );
  return { ...handler, close: () => lines.close() };
}

/** Gives one result for each delivery. It counts callbacks, since promises for each would slow it by a good part. */
function sendAll(link: Link, deliveries: Delivery[], settings: Settings): Promise<unknown[]> {
  const envelopes = deliveries.map((delivery) => envelopeOf(delivery, settings));
  const results: unknown[] = deliveries.map(() => UNANSWERED);
  let left = deliveries.length;
  return new Promise((resolve) => {
    const timer = setTimeout(() => {
      const silence = new Outage(`No confirmation from ${settings.place} within ${settings.timeout} ms`);
      resolve(results.map((result) => (result === UNANSWERED ? silence : result)));
      // The socket may be dead without having closed.
      link.close();
    }, settings.timeout);
    envelopes.forEach((envelope, n) => {
      const settle = (verdict?: Error): void => {
        results[n] = verdict;
        if (--left > 0) return;
        clearTimeout(timer);
        resolve(results);
      };
      if (envelope) link.send(envelope, settle);
      else {
        deliveries[n]!.note('Not relayed, since it came from that same address');
        settle();
      }
    });
  });
}
