import type * as JetStream from '@nats-io/jetstream';
import type * as Transport from '@nats-io/transport-node';
import { z } from 'zod';
import { loadClient } from '../client.js';
import { type ConnectionSettings, urls } from '../options.js';

const INSTALL = '@nats-io/transport-node@3.4 @nats-io/jetstream@3.4';

export const serverShape = {
  url: urls(/^(nats|tls)$/, 'nats://localhost:4222'),
  credentials: z.string().min(1).optional(),
};

interface Settings extends ConnectionSettings {
  credentials?: string | undefined;
}

export type Client = Omit<typeof Transport & typeof JetStream, 'default'>;

export function loadNats(): Client {
  return {
    ...loadClient<typeof Transport>('@nats-io/transport-node', INSTALL),
    ...loadClient<typeof JetStream>('@nats-io/jetstream', INSTALL),
  };
}

/** The client ignores a URL's scheme and credentials, so they are read here. */
function securityOf(url: string): Transport.NodeConnectionOptions {
  const { protocol, username, password } = new URL(url);
  const [user, pass] = [decodeURIComponent(username), decodeURIComponent(password)];
  return { ...(protocol === 'tls:' && { tls: {} }), ...(pass ? { user, pass } : user && { token: user }) };
}

/** Connects to any one of the servers. */
export function connect(nats: Client, settings: Settings): Promise<Transport.NatsConnection> {
  const { url, credentials, service, timeout, client } = settings;
  return nats.connect({
    servers: url.map((one) => new URL(one).host),
    name: `postrider ${service}`,
    timeout,
    pingInterval: timeout,
    // A stack trace for every request costs more than the request.
    noAsyncTraces: true,
    ...securityOf(url[0]!),
    ...(credentials && { authenticator: nats.credsAuthenticator(Buffer.from(credentials)) }),
    ...client,
    // Its own reconnecting would hide an outage, and buffer messages meanwhile.
    reconnect: false,
  });
}
