import type { BatchHandler, Delivery } from '../api/delivery.js';
import { Outage } from '../api/verdicts.js';
import { Connections } from '../destinations/connections.js';
import { batch } from '../worker/batch.js';
import { envelopeOf, type Sender } from './envelope.js';
import { Line, type Link } from './line.js';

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

/** Gives one result for each delivery. */
function sendAll(link: Link, deliveries: Delivery[], settings: Settings): Promise<unknown[]> {
  let timer: NodeJS.Timeout | undefined;
  const silence = new Promise<Outage>((resolve) => {
    timer = setTimeout(() => {
      resolve(new Outage(`No confirmation from ${settings.place} within ${settings.timeout} ms`));
      // The socket may be dead without having closed.
      link.close();
    }, settings.timeout);
  });
  return Promise.all(
    deliveries.map((delivery) => {
      const envelope = envelopeOf(delivery, settings);
      if (!envelope) return delivery.note('Not relayed, since it came from that same address');
      return Promise.race([silence, link.send(envelope)]).catch((verdict: Error) => verdict);
    }),
  ).finally(() => clearTimeout(timer));
}
