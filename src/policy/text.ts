import { inspect } from 'node:util';

const LONGEST_TEXT = 300;

/** The forms in which a server may echo a secret back. */
function spellings(secret: string): string[] {
  const html = (quote: string): string =>
    secret.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;').replaceAll('"', quote);
  const json = JSON.stringify(secret).slice(1, -1);
  const encoded = (['base64', 'base64url'] as const).map((form) =>
    Buffer.from(secret).toString(form).replace(/=+$/, ''),
  );
  const url = secret.toWellFormed();
  return [
    secret,
    json,
    json.replaceAll('/', '\\/'),
    html('&quot;'),
    html('&#34;'),
    encodeURIComponent(url),
    encodeURI(url),
    ...encoded,
  ];
}

/** Text fit to store and log: secrets removed, and only then cut to 300 well-formed characters. */
export function presentable(text: string, secret?: Readonly<Record<string, string>>): string {
  const forms = Object.values(secret ?? {}).flatMap((value) => (value === '' ? [] : spellings(value)));
  // Longest first, so that a secret inside another does not break the other's match.
  forms.sort((a, b) => b.length - a.length);
  let clean = '';
  for (let at = 0; at < text.length && clean.length < LONGEST_TEXT; ) {
    const found = forms.find((form) => text.startsWith(form, at));
    clean += found ? '[secret]' : text[at];
    at += found?.length ?? 1;
  }
  return clean
    .slice(0, LONGEST_TEXT)
    .replace(/[\ud800-\udbff]$/, '')
    .replaceAll('\0', '\ufffd')
    .toWellFormed();
}

/** Words for anything that can be thrown. */
export function describe(thrown: unknown): string {
  try {
    if (typeof thrown === 'string') return thrown || 'An empty string was thrown';
    if (!(thrown instanceof Error)) {
      // Strings are neither cut nor split, which could leave part of a secret that no longer matches.
      return inspect(thrown, { depth: 2, breakLength: Number.POSITIVE_INFINITY, maxStringLength: null });
    }
    const message = String(thrown.message || thrown.name);
    const cause = thrown.cause instanceof Error ? String(thrown.cause.message) : '';
    return message.includes(cause) ? message : `${message}: ${cause}`;
  } catch {
    return 'A value that cannot be shown was thrown';
  }
}
