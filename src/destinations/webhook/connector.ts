import { isIP, type LookupFunction, type Socket } from 'node:net';
import { promisify } from 'node:util';
import { buildConnector } from 'undici';
import { FinalResponses } from './final-responses.js';
import type { Guard } from './guard.js';
import { type Network, secureContextOf } from './network-options.js';
import { openTunnel, ProxyDown } from './proxy.js';

function guardedLookup(guard: Guard): LookupFunction {
  return (host, _, done) =>
    guard.addressesOf(host).then(
      (addresses) => done(null, addresses),
      (error) => done(error, []),
    );
}

/**
 * Opens undici's connections, directly or through a proxy. With a guard, it connects to the very addresses that the
 * guard let through, and asks a proxy for those too, so that DNS cannot switch them.
 */
export function connector({ proxy, tls }: Network, guard?: Guard): buildConnector.connector {
  const secureContext = tls && secureContextOf(tls);
  // `autoSelectFamily` makes Node ask `lookup` for a list of addresses.
  const options = { secureContext, autoSelectFamily: true, lookup: guard && guardedLookup(guard) };
  const connect = promisify(buildConnector(options)) as (to: buildConnector.Options) => Promise<Socket>;

  async function connectDirectly(to: buildConnector.Options): Promise<Socket> {
    // Node calls no `lookup` when the host is an address already.
    if (guard && isIP(to.hostname)) await guard.addressesOf(to.hostname);
    return connect(to);
  }

  async function connectThrough(url: URL, to: buildConnector.Options): Promise<Socket> {
    const secure = to.protocol === 'https:';
    const hosts = guard ? (await guard.addressesOf(to.hostname)).map(({ address }) => address) : [to.hostname];
    for (;;) {
      try {
        const tunnel = await openTunnel(url, secureContext, hosts.shift()!, to.port || (secure ? '443' : '80'));
        return secure ? connect({ ...to, httpSocket: tunnel }) : tunnel;
      } catch (error) {
        if (hosts.length === 0 || error instanceof ProxyDown) throw error;
      }
    }
  }

  return (to, done) =>
    (proxy ? connectThrough(new URL(proxy), to) : connectDirectly(to)).then(
      (socket) => done(null, new FinalResponses(socket) as unknown as Socket),
      (error) => done(error, null),
    );
}
