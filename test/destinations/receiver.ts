import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { onTestFinished } from 'vitest';
import { freePort } from '../support/servers.js';

export interface Received {
  path: string;
  headers: IncomingHttpHeaders;
  body: string;
}

/** Starts an HTTP server on loopback until the test ends. It records each request, and lets `answer` reply. */
export async function startReceiver(
  answer = (response: ServerResponse, _: Received): unknown => response.end('Thanks'),
) {
  const requests: Received[] = [];
  const sockets = new Set<Socket>();
  const server = createServer({ keepAliveTimeout: 60_000 }, async (request, response) => {
    const received = { path: request.url!, headers: request.headers, body: await text(request) };
    requests.push(received);
    receiver.answer(response, received);
  }).on('connection', (socket) => {
    receiver.connections++;
    sockets.add(socket.on('close', () => sockets.delete(socket)));
  });
  const port = await freePort();
  const stop = () => server.close().closeAllConnections();
  const receiver = { url: `http://127.0.0.1:${port}`, port, requests, sockets, connections: 0, answer, stop };
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(stop);
  return receiver;
}

/** The payload, if the reference library finds the request signed with this secret. */
export function verify(secret: string, request: Received | undefined) {
  return new Webhook(secret).verify(request!.body, request!.headers as Record<string, string>);
}
