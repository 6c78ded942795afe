import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Failure } from './failure.js';

const MOST_CONNECTIONS = 10_000;
/** How long requests in progress get when the server stops. */
const LAST_CALL = 3000;

/** A listening server that has no handler yet. */
export async function listen({ host, port }: { host: string; port: number }): Promise<Server> {
  const server = createServer({
    // For receiving a request. A claim's wait does not count.
    requestTimeout: 60_000,
    // Longer than a load balancer's usual minute, so that it never reuses a connection that is being closed.
    keepAliveTimeout: 65_000,
  });
  server.maxConnections = MOST_CONNECTIONS;
  try {
    await once(server.listen({ host, port, backlog: 4096 }), 'listening');
  } catch (error) {
    throw new Failure(`Cannot listen (${(error as Error).message}). Choose another --port or --host.`);
  }
  return server;
}

export function urlOf(server: Server): string {
  const { address, family, port } = server.address() as AddressInfo;
  return `http://${family === 'IPv6' ? `[${address}]` : address}:${port}`;
}

/** Answers the requests in progress, and closes each connection as it falls idle. */
export async function stopListening(server: Server): Promise<void> {
  const sweep = setInterval(() => server.closeIdleConnections(), 10);
  const deadline = setTimeout(() => server.closeAllConnections(), LAST_CALL);
  server.prependListener('request', (_, response) => response.setHeader('connection', 'close'));
  await once(server.close(), 'close');
  clearInterval(sweep);
  clearTimeout(deadline);
}
