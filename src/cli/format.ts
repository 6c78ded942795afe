export { counted, grouped, moment, span } from '../policy/wording.js';

/** Controls, and the marks that reorder or break a line of text. */
const HARMFUL = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Text that cannot steer a terminal. The escapes are JSON's, so JSON stays what it was. */
export function harmless(text: string): string {
  return text.replace(HARMFUL, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** JSON text on one line. In JSON these three can only be spacing. */
export function oneLine(json: string): string {
  return json.replace(/[\t\n\r][\t\n\r ]*/g, ' ');
}

/** A cell that is aligned to the right. */
interface Figure {
  figure: string;
}

/** Rows as aligned lines. */
export function table(rows: (string | Figure)[][]): string[] {
  const texts = rows.map((row) => row.map((cell) => harmless(typeof cell === 'string' ? cell : cell.figure)));
  const widths = (texts[0] ?? []).map((_, n) => texts.reduce((most, row) => Math.max(most, row[n]!.length), 0));
  const isFigure = (n: number): boolean => typeof rows.at(-1)![n] !== 'string';
  return texts.map((row) =>
    row
      .map((text, n) => (isFigure(n) ? text.padStart(widths[n]!) : text.padEnd(widths[n]!)))
      .join('  ')
      .trimEnd(),
  );
}

export function shortened(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text;
}
