import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

/** Serves on loopback with the status that `answer` gives, or hangs. After `stop`, `start` takes the same port. */
export async function serve(answer: (body: string, headers: IncomingHttpHeaders) => number | 'hang') {
  const server = createServer(async (request, response) => {
    const status = await text(request)
      .then((body) => answer(body, request.headers))
      .catch(() => 400);
    if (status !== 'hang') response.writeHead(status).end();
  });
  let port = 0;
  const start = () => once(server.listen(port, '127.0.0.1'), 'listening');
  const stop = () => new Promise((closed) => server.close(closed).closeAllConnections());
  await start();
  port = (server.address() as AddressInfo).port;
  return { url: `http://127.0.0.1:${port}/`, start, stop };
}
