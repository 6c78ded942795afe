import { check, options } from '../../api/check.js';
import type { BatchHandler } from '../../api/delivery.js';
import { GiveUp, Outage } from '../../api/verdicts.js';
import { brokerName } from '../addresses.js';
import type { Envelope } from '../envelope.js';
import type { Headers } from '../headers.js';
import { type RelayOptions, relayShape } from '../options.js';
import { relay } from '../relay.js';
import type { RelayConnection } from '../shared-connection.js';
import { connect, LONGEST_NAME, loadAmqp, name, type Session, url } from './connection.js';

/** The options of {@link amqp}. */
export interface AmqpOptions extends RelayOptions {
  /** The exchange to publish to, which must exist. Every RabbitMQ has `'amq.topic'`. */
  exchange: string;
}

/** The schema of {@link AmqpOptions}. Its output is valid input. */
export const amqpOptions = options({ url, ...relayShape, exchange: name });

/**
 * A handler that relays each delivery to a RabbitMQ exchange, as a persistent message.
 *
 * @example
 * post.work({ mesh: amqp({ url: 'amqp://localhost', service: 'checkout', exchange: 'amq.topic' }) });
 */
export function amqp(options: AmqpOptions): BatchHandler {
  const given = check(amqpOptions, options, 'amqp()');
  const client = loadAmqp();
  const open = async (): Promise<RelayConnection> =>
    new ConfirmedConnection(await connect(client, given), given.exchange);
  return relay({ ...given, place: `${brokerName(given.url)} ${given.exchange}` }, open);
}

class ConfirmedConnection implements RelayConnection {
  readonly #session: Session;
  readonly #exchange: string;
  /** RabbitMQ confirms a message that reached no queue too, but returns it first. These ids await that confirmation. */
  readonly #returned: string[] = [];
  #headers: Headers = {};
  #closed = false;

  constructor(session: Session, exchange: string) {
    this.#session = session;
    this.#exchange = exchange;
    session.channel.on('return', ({ properties }) => this.#returned.push(properties.messageId));
  }

  get lost(): boolean {
    return this.#closed || this.#session.ended.aborted;
  }

  send(envelope: Envelope, settle: (verdict?: Error) => void): void {
    const { id, address, body } = envelope;
    const headers = this.#reuse(envelope.headers);
    const properties = { messageId: id, headers, contentType: 'application/json', persistent: true, mandatory: true };
    const answered = (error: unknown): void => settle(error ? this.#verdictOn(error) : this.#unrouted(id, address));
    try {
      if (Buffer.byteLength(address) > LONGEST_NAME) throw new RangeError('its routing key is over 255 bytes');
      this.#session.channel.publish(this.#exchange, address, body, properties, answered);
    } catch (error) {
      answered(error);
    }
  }

  close(): void {
    this.#closed = true;
    void this.#session.close();
  }

  /** amqplib encodes headers at once, but makes a prototype of them first, which is costly for each new object. */
  #reuse(headers: Headers): Headers {
    if (Object.keys(this.#headers).some((name) => !Object.hasOwn(headers, name))) this.#headers = {};
    return Object.assign(this.#headers, headers);
  }

  #verdictOn(error: unknown): Error {
    if (error instanceof RangeError) return new GiveUp('RabbitMQ cannot take this message', { cause: error });
    return new Outage('RabbitMQ did not confirm the message', { cause: this.#session.ended.reason ?? error });
  }

  #unrouted(id: string, address: string): Error | undefined {
    const position = this.#returned.indexOf(id);
    if (position < 0) return undefined;
    this.#returned.splice(position, 1);
    return new Error(`No queue is bound to the exchange "${this.#exchange}" for the routing key ${address}`);
  }
}
