import type { z } from 'zod';
import { loadAmqp } from '../../brokers/amqp/connection.js';
import { amqpSource, amqpSourceOptions } from '../../brokers/amqp/source.js';
import { loadNats } from '../../brokers/nats/connection.js';
import { natsSource, natsSourceOptions } from '../../brokers/nats/source.js';
import type { Source } from '../../brokers/source.js';
import type { Postrider } from '../../index.js';

/** A kind of source. `start` gets the options as they were written, once `schema` has passed them. */
interface SourceKind {
  schema: z.ZodType;
  /** Throws if the broker's client is not installed. */
  loadClient(): unknown;
  start(post: Postrider, options: never): Promise<Source>;
}

/** What the configuration can consume from, by the key that names it there. */
export const sources: Record<string, SourceKind> = {
  nats: { schema: natsSourceOptions, loadClient: loadNats, start: natsSource },
  amqp: { schema: amqpSourceOptions, loadClient: loadAmqp, start: amqpSource },
};
