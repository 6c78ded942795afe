/**
 * Topics as the dotted addresses that NATS calls subjects and RabbitMQ calls routing keys. Escaped are the dot, the
 * space, RabbitMQ's wildcard, the escape itself, and the `$` and `_` that begin NATS's own subjects.
 */
const SPECIAL = /[%. #$]|^_/g;
const ESCAPED = /%(2[0345E]|5F)/g;

/** The address of a topic, or of a pattern. */
export function addressOf(topic: string, prefix?: string): string {
  const address = topic
    .replace(SPECIAL, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`)
    .replaceAll('/', '.');
  return prefix ? `${prefix}.${address}` : address;
}

/** The topic of an address. An address that lacks the prefix is read whole. */
export function topicOf(address: string, prefix?: string): string {
  return (prefix && address.startsWith(`${prefix}.`) ? address.slice(prefix.length + 1) : address)
    .replaceAll('.', '/')
    .replace(ESCAPED, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}

/** Names a broker by its servers, in any order and without their credentials. */
export function brokerName(urls: readonly string[]): string {
  const names = urls.map((text) => {
    const { protocol, host, pathname } = new URL(text);
    return `${protocol}//${host}${pathname}`;
  });
  return names.sort().join(',');
}
