import { PostriderError, show } from '../errors.js';
import type { Message } from '../postrider.js';
import { faultOfJson, JsonText } from '../publishing/json.js';
import { LIMITS } from './limits.js';

/** Reads requests. A message's `data` is cut out of the text, and never parsed and rewritten. */

const [QUOTE, BACKSLASH, COLON, COMMA] = [34, 92, 58, 44];
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST] = [123, 125, 91, 93];

/** The position of the quote that ends the string which starts at `start`. */
function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end !== -1; end = text.indexOf('"', end + 1)) {
    let before = end - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((end - before) % 2 === 1) return end;
  }
  return text.length;
}

const isData = (name: string): boolean => name === '"data"' || (name.includes('\\') && parse(name) === 'data');
const isIdentifier = (name: string): boolean => ['"key"', '"tenant"', '"idempotencyKey"'].includes(name);

/** Calls `found` with the extent of each wanted member that is `level` brackets deep. It refuses deep nesting. */
function scan(text: string, level: number, found: (start: number, end: number) => void, wanted = isData): void {
  let depth = 0;
  let nameStart = 0;
  let nameEnd = 0;
  let start = -1;
  for (let at = 0; at < text.length; at++) {
    const char = text.charCodeAt(at);
    if (char === QUOTE) {
      nameStart = at;
      nameEnd = at = endOfString(text, at);
    } else if (char === OPEN_OBJECT || char === OPEN_LIST) {
      if (++depth > LIMITS.nesting)
        throw new PostriderError('INVALID_DATA', 'The JSON is nested over 100 levels deep.');
    } else if (char === COLON) {
      if (depth === level && start === -1 && nameEnd > nameStart && wanted(text.slice(nameStart, nameEnd + 1)))
        start = at + 1;
      nameEnd = 0;
    } else if (char === COMMA || char === CLOSE_OBJECT || char === CLOSE_LIST) {
      if (depth === level && start !== -1) {
        found(start, at);
        start = -1;
      }
      if (char !== COMMA) depth--;
    }
  }
}

function parse(text: string, original = text): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // Positions in the complaint must be those of the caller's own text.
    if (original !== text) parse(original);
    throw new PostriderError('INVALID_DATA', `This is not valid JSON: ${faultOfJson(error)}.`);
  }
}

/** Parses JSON that holds no message. */
export function parseJson(text: string): unknown {
  scan(text, -1, () => {});
  return parse(quoteIdentifiers(text, 1), text);
}

/** Puts a key or tenant that is a 64-bit integer in quotes, since parsing would round it. */
function quoteIdentifiers(text: string, level: number): string {
  if (!/\d{16}/.test(text)) return text;
  let quoted = '';
  let from = 0;
  const quote = (start: number, end: number): void => {
    quoted += text.slice(from, start) + text.slice(start, end).replace(/^\s*(-?[1-9]\d{15,})\s*$/, '"$1"');
    from = end;
  };
  scan(text, level, quote, isIdentifier);
  return quoted + text.slice(from);
}

/** Parses an object, or a list of them, and leaves the `data` of each as text. */
export function parseKeepingData(text: string): unknown {
  const cuttings: JsonText[] = [];
  let rest = '';
  let from = 0;
  const level = /^\s*\[/.test(text) ? 2 : 1;
  scan(text, level, (start, end) => {
    rest += text.slice(from, start) + cuttings.length;
    cuttings.push(new JsonText(text.slice(start, end).trim()));
    from = end;
  });
  const parsed = parse(quoteIdentifiers(rest + text.slice(from), level), text);
  for (const one of Array.isArray(parsed) ? parsed : [parsed]) {
    if (one?.data !== undefined) one.data = cuttings[one.data];
  }
  return parsed;
}

/** Other languages write `null` for an option that is not set. The engine checks the rest. */
export function toMessage(parsed: unknown): Message {
  if (typeof parsed !== 'object' || parsed === null || Array.isArray(parsed)) {
    throw new PostriderError('INVALID_OPTION', `A message is an object with "topic" and "data"; got ${show(parsed)}.`);
  }
  const message = parsed as Record<string, unknown>;
  for (const name in message) if (message[name] === null) message[name] = undefined;
  return parsed as Message;
}
