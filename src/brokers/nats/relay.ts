import type { NatsConnection } from '@nats-io/transport-node';
import { check, options } from '../../api/check.js';
import type { BatchHandler } from '../../api/delivery.js';
import { GiveUp, Outage } from '../../api/verdicts.js';
import { brokerName } from '../addresses.js';
import { type RelayOptions, relayShape } from '../options.js';
import { relay } from '../relay.js';
import type { RelayConnection } from '../shared-connection.js';
import { type Client, connect, loadNats, serverShape } from './connection.js';

/** The options of {@link nats}. */
export interface NatsOptions extends RelayOptions {
  /** The text of a `.creds` file. */
  credentials?: string | undefined;
}

/** The schema of {@link NatsOptions}. Its output is valid input. */
export const natsOptions = options({ ...serverShape, ...relayShape });

/**
 * A handler that relays each delivery to the JetStream stream that takes its subject.
 *
 * @example
 * post.work({ mesh: nats({ url: 'nats://localhost:4222', service: 'checkout', prefix: 'shop' }) });
 */
export function nats(options: NatsOptions): BatchHandler {
  const given = check(natsOptions, options, 'nats()');
  const client = loadNats();
  const open = async (): Promise<RelayConnection> =>
    relayConnection(client, await connect(client, given), given.timeout);
  return relay({ ...given, place: brokerName(given.url) }, open);
}

function relayConnection(client: Client, connection: NatsConnection, timeout: number): RelayConnection {
  const jetstream = client.jetstream(connection, { timeout });
  return {
    get lost() {
      return connection.isClosed();
    },
    send({ id, address, headers, body }, settle) {
      const lists = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name, [value]]));
      jetstream.publish(address, body, { msgID: id, headers: client.MsgHdrsImpl.fromRecord(lists) }).then(
        // Any subscriber can answer a publish.
        ({ stream }) => settle(stream ? undefined : new Error(`What answered for ${address} is not a stream`)),
        (error) => settle(verdictOn(client, error, address)),
      );
    },
    close: () => void connection.close().catch(() => {}),
  };
}

/** JetStream's codes for a message, and for headers, over the limit. */
const TOO_LARGE = [10054, 10097];

function verdictOn(client: Client, cause: Error, subject: string): Error {
  const refused = cause instanceof client.JetStreamApiError && cause.status < 500;
  if (cause instanceof client.InvalidArgumentError || (refused && TOO_LARGE.includes(cause.code))) {
    return new GiveUp('NATS cannot take this message', { cause });
  }
  if (refused) return cause;
  // A stream that is electing a leader is as silent as one that does not exist.
  if (cause.name === 'JetStreamNotEnabled') return new Outage(`No JetStream stream answers for the subject ${subject}`);
  return new Outage('JetStream did not confirm the message', { cause });
}
