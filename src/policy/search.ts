/** Regular expressions that find a text inside stored JSON, and that JavaScript and PostgreSQL read the same way. */

const literal = (text: string): string => text.replace(/[\\^$.|?*+()[\]{}]/g, '\\$&');
const eitherCase = (text: string): string =>
  text.replace(/[a-z]/gi, (letter) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`);

/** Publishers in other languages escape much that JavaScript does not, and their JSON is stored as they wrote it. */
function spellings(char: string): string[] {
  const units = Array.from({ length: char.length }, (_, n) => char.charCodeAt(n).toString(16).padStart(4, '0'));
  const escaped = units.map((unit) => `\\\\u${eitherCase(unit)}`).join('');
  return [literal(JSON.stringify(char).slice(1, -1)), escaped, ...(char === '/' ? ['\\\\/'] : [])];
}

function patternOf(text: string, alsoBare: string): string {
  const patterns = Array.from(text.toWellFormed(), (char) => {
    if (/[a-z\d ]/i.test(char)) return eitherCase(char);
    const cases = new Set([char, char.toLowerCase(), char.toUpperCase(), char.toUpperCase().toLowerCase()]);
    const forms = [...cases].filter((one) => [...one].length === 1).flatMap(spellings);
    return `(?:${[...new Set([...forms, ...(char === alsoBare ? [char] : [])])].join('|')})`;
  });
  return patterns.join('');
}

/** Matches a message's data that holds the text, in any letter case. The text may span fields, as `"id":7` does. */
export function dataPattern(text: string): string {
  return patternOf(text, '"');
}

/** Matches an attempt log whose last error holds the text, in any letter case. */
export function lastErrorPattern(text: string): string {
  return `"error":"(?:[^"\\\\]|\\\\.)*${patternOf(text, '')}(?!.*"error":")`;
}
