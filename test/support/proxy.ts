import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from './servers.js';

/** One client's connection and its counterpart to the server. */
interface Link {
  client: Socket;
  server: Socket;
  swallowed?: boolean;
  /** Called in place of passing on the server's reply. */
  loseReply?: () => void;
}

/** Starts a TCP proxy in front of the loopback server at `target`, a URL with a port. */
export async function startProxy(target: string): Promise<FaultyProxy> {
  const proxy = new FaultyProxy(target, await freePort());
  await proxy.accept();
  return proxy;
}

export class FaultyProxy {
  /** The target's URL, through this proxy. */
  readonly url: string;
  /** Milliseconds added in each direction. */
  latency = 0;
  #targetPort: number;
  #links = new Set<Link>();
  #listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) => this.#link(client));
  #trap?: { request: RegExp | string; spring: (link: Link) => void };

  constructor(
    target: string,
    readonly port: number,
  ) {
    const url = new URL(target);
    this.#targetPort = Number(url.port);
    url.port = String(port);
    this.url = url.href;
  }

  /** How many connections are open. */
  get connections(): number {
    return this.#links.size;
  }

  /** Sends new connections to another loopback server, as after a failover. */
  retarget(target: string): void {
    this.#targetPort = Number(new URL(target).port);
  }

  /** Breaks every open connection. */
  cut(): void {
    for (const { client, server } of this.#links) {
      client.destroy();
      server.destroy();
    }
    this.#links.clear();
  }

  /** Open connections fall silent for good: neither bytes nor a close get through. New ones are served. */
  swallow(): void {
    for (const link of this.#links) link.swallowed = true;
  }

  /** Refuses new connections until `accept`. Open ones carry on. */
  refuse(): void {
    this.#listener.close();
  }

  async accept(): Promise<void> {
    if (!this.#listener.listening) await once(this.#listener.listen(this.port, '127.0.0.1'), 'listening');
  }

  /** Forwards the next request that holds this text, then cuts its connection in place of the reply, and resolves. */
  cutAfter(request: RegExp | string): Promise<void> {
    return this.#inPlaceOfReply(request, (link) => link.client.destroy());
  }

  /** As `cutAfter`, but in place of the reply every open connection falls silent. */
  swallowAfter(request: RegExp | string): Promise<void> {
    return this.#inPlaceOfReply(request, () => this.swallow());
  }

  /** As `cutAfter`, but the reply is left unread, so the server can send only what its buffers hold. */
  stallAfter(request: RegExp | string): Promise<void> {
    return this.#inPlaceOfReply(request, (link) => {
      link.swallowed = true;
      link.server.pause();
    });
  }

  async close(): Promise<void> {
    this.refuse();
    this.cut();
  }

  #link(client: Socket): void {
    const server = connect({ port: this.#targetPort, host: '127.0.0.1', noDelay: true, allowHalfOpen: true });
    const link: Link = { client, server };
    this.#links.add(link);
    this.#relay(link, client, server, (request) => {
      this.#springTrap(link, request);
      server.write(request);
    });
    this.#relay(link, server, client, (reply) => (link.loseReply ? link.loseReply() : client.write(reply)));
  }

  #inPlaceOfReply(request: RegExp | string, fault: (link: Link) => unknown): Promise<void> {
    return new Promise((sprung) => {
      this.#trap = { request, spring: (link) => sprung(void fault(link)) };
    });
  }

  #springTrap(link: Link, bytes: Buffer): void {
    if (!this.#trap) return;
    const { request, spring } = this.#trap;
    if (!(typeof request === 'string' ? bytes.includes(request) : request.test(bytes.toString()))) return;
    this.#trap = undefined;
    link.loseReply = () => spring(link);
  }

  /** Passes on what happens at one end, in order and after the latency. */
  #relay(link: Link, from: Socket, to: Socket, forward: (bytes: Buffer) => void): void {
    let passed: Promise<unknown> = Promise.resolve();
    const pass = (step: () => void) => {
      passed = Promise.all([passed, this.latency && sleep(this.latency)]).then(() => link.swallowed || step());
    };
    from.on('data', (bytes) => pass(() => forward(bytes)));
    from.on('end', () => pass(() => to.end()));
    from.on('error', () => pass(() => to.destroy()));
    from.on('close', () => {
      pass(() => to.end());
      if (to.destroyed) this.#links.delete(link);
    });
  }
}
