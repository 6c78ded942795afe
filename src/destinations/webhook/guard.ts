import { type LookupAddress, lookup } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import { buildConnector } from 'undici';
import { PostriderError } from '../../errors.js';

const GLOBAL_IPV6 = ipaddr.parseCIDR('2000::/3');

/** Says whether an IP address may be connected to. */
export type Guard = (address: string) => boolean;

/** Whether an IP address lies on the public internet: not private, loopback, link-local, multicast or reserved. */
export function isPublicAddress(address: string): boolean {
  if (!isIP(address) || !ipaddr.isValid(address)) return false;
  const parsed = ipaddr.process(address);
  return parsed.range() === 'unicast' && (parsed.kind() === 'ipv4' || parsed.match(GLOBAL_IPV6));
}

/** Lets through public addresses and those in the given CIDR ranges. */
export function guardAllowing(ranges: readonly string[]): Guard {
  const allowed = ranges.map((range) => ipaddr.parseCIDR(range));
  return (address) =>
    isPublicAddress(address) ||
    (ipaddr.isValid(address) && ipaddr.subnetMatch(ipaddr.process(address), { allowed }, 'other') === 'allowed');
}

/** A connection that the guard stopped. It names only the host, as the history may be shown to the URL's owner. */
export class NotPublic extends Error {
  override readonly name = 'NotPublic';

  constructor(host: string) {
    super(`${host} is not a public address. Use a public one, or add its range to the "allow" option of Endpoints.`);
  }
}

/** Refuses a URL whose host is a barred address. A name can be judged only when it is connected to. */
export function refuseEarly(guard: Guard, url: string): void {
  const host = new URL(url).hostname.replace(/^\[|\]$/g, '');
  if (isIP(host) && !guard(host)) throw new PostriderError('INVALID_OPTION', new NotPublic(host).message);
}

/** Connects only to what the guard lets through. The very addresses that were checked are used, so DNS cannot switch them. */
export function guardedConnector(guard: Guard): buildConnector.connector {
  const guardedLookup: LookupFunction = (host, options, done) =>
    lookup(host, { ...options, all: true }, (error, found: LookupAddress[] = []) => {
      const permitted = found.filter(({ address }) => guard(address));
      done(error ?? (permitted.length > 0 ? null : new NotPublic(host)), permitted);
    });
  // `autoSelectFamily` makes Node ask for a list of addresses.
  const connect = buildConnector({ lookup: guardedLookup, autoSelectFamily: true });
  return (options, done) => {
    // Node looks up nothing when the host is an address already.
    if (isIP(options.hostname) && !guard(options.hostname))
      queueMicrotask(() => done(new NotPublic(options.hostname), null));
    else connect(options, done);
  };
}
