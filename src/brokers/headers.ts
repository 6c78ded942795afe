/** Named strings. */
export type Headers = Readonly<Record<string, string>>;

/** The id that a message keeps from store to store. */
export const ID = 'postrider-id';
/** The services that have relayed it, first to last. */
export const VIA = 'postrider-via';
export const TENANT = 'postrider-tenant';
export const KEY = 'postrider-key';
/** In a store: the broker and address that it came from, and the topic that it was given. */
export const SOURCE = 'postrider-source';
export const TOPIC = 'postrider-topic';
/** On the wire: the headers that a broker would alter or obey, as escaped JSON. */
const PACKED = 'postrider-headers';

/** These speak of one hop or one store, so they are written afresh and never copied. */
const OWN: ReadonlySet<string> = new Set([ID, VIA, TENANT, KEY, SOURCE, TOPIC, PACKED, 'postrider-queue']);
/** A broker acts on these or adds them. `Nats-Rollup` purges a stream, and `CC` routes a copy. */
const BROKERS = /^(nats-|b?cc$|x-(delay$|death$|(first|last)-death-|(delivery|acquired)-count$|stream-))/i;
const PLAIN_NAME = /^[a-z][\w.-]{0,99}$/i;
const PLAIN_VALUE = /^[!-~]([ -~]*[!-~])?$/;

/** Text that is safe as a header's value on either broker. */
export function escapeValue(text: string): string {
  return text.replace(/[^!-$&-~]+/g, encodeURIComponent);
}

/** Undoes `escapeValue`. Another producer's stray `%` stays as it is. */
export function unescapeValue(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** A message's own headers as they travel: plain ones as they are, for any consumer to read, and the rest packed. */
export function pack(headers: Headers): Record<string, string> {
  const wire: Record<string, string> = {};
  const awkward: [string, string][] = [];
  for (const [name, value] of Object.entries(headers)) {
    if (OWN.has(name)) continue;
    if (PLAIN_NAME.test(name) && PLAIN_VALUE.test(value) && !BROKERS.test(name)) wire[name] = value;
    else awkward.push([name, value]);
  }
  if (awkward.length > 0) wire[PACKED] = escapeValue(JSON.stringify(Object.fromEntries(awkward)));
  return wire;
}

/** Undoes `pack`. Throws if the packed header is not JSON. */
export function unpack(wire: Headers): Record<string, string> {
  const plain = Object.entries(wire).filter(([name]) => !BROKERS.test(name));
  const packed = wire[PACKED] === undefined ? [] : Object.entries<string>(JSON.parse(unescapeValue(wire[PACKED])));
  return Object.fromEntries([...plain, ...packed].filter(([name]) => !OWN.has(name)));
}
