import { isIPv6, type Socket } from 'node:net';
import type { SecureContext } from 'node:tls';
import { Client } from 'undici';
import { basicAuthorization } from './target.js';

const CONNECT_TIMEOUT = 10_000;

/** The proxy cannot be used, which is no fault of the receiver's. The message leaves out the proxy's address. */
export class ProxyDown extends Error {}

/** Opens a tunnel through a forward proxy. */
export async function openTunnel(
  proxy: URL,
  secureContext: SecureContext | undefined,
  host: string,
  port: string,
): Promise<Socket> {
  const authority = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const login = basicAuthorization(proxy);
  const headers = { host: authority, ...(login && { 'proxy-authorization': login }) };
  let reached = false;
  const client = new Client(proxy.origin, { headersTimeout: CONNECT_TIMEOUT, connect: { secureContext } });
  client.once('connect', () => {
    reached = true;
  });
  const { statusCode, socket } = await client
    .connect({ path: authority, headers })
    .catch(({ code }: NodeJS.ErrnoException) => {
      throw reached
        ? new Error(`the proxy opened no tunnel (${code})`)
        : new ProxyDown(`the proxy cannot be reached (${code})`);
    })
    .finally(() => client.destroy());
  if (statusCode >= 200 && statusCode < 300) return socket as Socket;
  socket.on('error', () => {}).destroy();
  throw statusCode === 407
    ? new ProxyDown('the proxy refused the login')
    : new Error(`the proxy answered ${statusCode}`);
}
