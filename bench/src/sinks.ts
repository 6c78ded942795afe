// Receivers that do as little as they can, in a process of their own, so that the sender is what is measured.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { type AddressInfo, createServer, type Server } from 'node:net';

/** The loopback ports that this process reports to its parent. */
export interface SinkPorts {
  smtp: number;
  http: number;
}

const smtp = createServer({ noDelay: true }, (socket) => {
  let pending = '';
  let inBody = false;
  socket.on('error', () => {}).write('220 Ready\r\n');
  socket.setEncoding('latin1').on('data', (text) => {
    pending += text;
    if (!pending.endsWith(inBody ? '\r\n.\r\n' : '\r\n')) return;
    inBody = pending === 'DATA\r\n';
    pending = '';
    socket.write(inBody ? '354 Go on\r\n' : '250 OK\r\n');
  });
});

const http = createHttpServer({ keepAliveTimeout: 60_000 }, (request, response) => {
  request.resume().on('end', () => request.url === '/hang' || response.end('OK'));
});

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

process.on('disconnect', () => process.exit(0));
process.send!({ smtp: await listen(smtp), http: await listen(http) } satisfies SinkPorts);
