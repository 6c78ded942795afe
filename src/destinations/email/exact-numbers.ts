/** A JSON string, which is passed over, or a JSON number. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
/** A double holds 15 digits, so only a run of more can have been rounded. */
const LONG_NUMBER = /[\d.]{16}/;

function wasRounded(token: string): boolean {
  if (token.startsWith('"') || !LONG_NUMBER.test(token)) return false;
  return String(Number(token)) !== (token.includes('.') ? token.replace(/\.?0+$/, '') : token);
}

/** `data` may be the output of the topic's schema, so only a number that the schema left alone is replaced. */
function merged(data: unknown, exact: unknown): unknown {
  if (typeof data === 'number') return typeof exact === 'string' && Number(exact) === data ? exact : data;
  if (typeof exact !== 'object' || exact === null) return data;
  const inside = exact as Record<string, unknown>;
  if (Array.isArray(data)) return data.map((item, n) => merged(item, inside[n]));
  if (typeof data !== 'object' || data === null || Object.getPrototypeOf(data) !== Object.prototype) return data;
  return Object.fromEntries(Object.entries(data).map(([name, value]) => [name, merged(value, inside[name])]));
}

/** The data, in which each number that JavaScript has rounded is replaced with its text from `json`. */
export function withExactNumbers(data: unknown, json: string): unknown {
  if (!LONG_NUMBER.test(json)) return data;
  const quoted = json.replace(TOKEN, (token) => (wasRounded(token) ? `"${token}"` : token));
  return quoted === json ? data : merged(data, JSON.parse(quoted));
}
