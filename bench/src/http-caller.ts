import { once } from 'node:events';
import { connect } from 'node:net';

/**
 * A keep-alive connection that repeats one request, with no pipelining. It is written on a bare socket because an
 * HTTP client costs more than an empty route does, and would hide the difference between servers.
 */
export async function connectCaller(url: string, token: string, body: string) {
  const { hostname, host, port } = new URL(url);
  const head = [
    'POST /v1/messages HTTP/1.1',
    `host: ${host}`,
    `authorization: Bearer ${token}`,
    'content-type: application/json',
    `content-length: ${Buffer.byteLength(body)}`,
  ];
  const request = Buffer.from(`${head.join('\r\n')}\r\n\r\n${body}`);
  const socket = connect({ host: hostname, port: Number(port), noDelay: true });
  await once(socket, 'connect');

  let received = '';
  let answered = () => {};
  socket.setEncoding('latin1').on('data', (text) => {
    received += text;
    if (!received.endsWith('}')) return;
    if (!received.startsWith('HTTP/1.1 201')) throw new Error(`A request was refused: ${received}`);
    received = '';
    answered();
  });
  return {
    call: () =>
      new Promise<void>((resolve) => {
        answered = resolve;
        socket.write(request);
      }),
    close: () => socket.destroy(),
  };
}
