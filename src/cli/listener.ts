import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Failure } from './failure.js';

const MOST_CONNECTIONS = 10_000;
/** How long requests in progress get when the server stops. */
const GRACE_PERIOD = 3000;

/** A server that has its port, and holds requests until `answerWith` gives it a handler. */
interface Listener {
  server: Server;
  answerWith(handler: RequestListener): void;
}

export async function listen({ host, port }: { host: string; port: number }): Promise<Listener> {
  const server = createServer({
    // For receiving a request. A claim's wait does not count.
    requestTimeout: 60_000,
    // Longer than a load balancer's usual minute, so that it never reuses a connection that is being closed.
    keepAliveTimeout: 65_000,
  });
  server.maxConnections = MOST_CONNECTIONS;
  const held: Parameters<RequestListener>[] = [];
  const hold: RequestListener = (...call) => held.push(call);
  server.on('request', hold);
  try {
    await once(server.listen({ host, port, backlog: 4096 }), 'listening');
  } catch (error) {
    throw new Failure(`Cannot listen (${(error as Error).message}). Choose another --port or --host.`);
  }
  return {
    server,
    answerWith(handler) {
      server.off('request', hold).on('request', handler);
      for (const call of held.splice(0)) handler(...call);
    },
  };
}

export function urlOf(server: Server): string {
  const { address, family, port } = server.address() as AddressInfo;
  return `http://${family === 'IPv6' ? `[${address}]` : address}:${port}`;
}

/** Answers the requests in progress, and closes each connection as it falls idle. */
export async function stopListening(server: Server): Promise<void> {
  const sweep = setInterval(() => server.closeIdleConnections(), 10);
  const deadline = setTimeout(() => server.closeAllConnections(), GRACE_PERIOD);
  server.prependListener('request', (_, response) => response.setHeader('connection', 'close'));
  await once(server.close(), 'close');
  clearInterval(sweep);
  clearTimeout(deadline);
}
