import { CSV_ROW, FENCE, FENCE_MESSAGE } from '../text.js';
import type { Line } from './source.js';

export const ONE_VALUE_A_LINE = `Each line must be a whole JSON value. "jq -c '.[]'" makes such lines of a list.`;
const CSV = 'This looks like CSV, and only JSON Lines can be published. Convert each row to a line of JSON.';
const OVERRIDE = 'If it is JSON Lines after all, add --jsonl.';

/** A column's name, as a spreadsheet writes it. In quotes it is also valid JSON. */
const HEADER = /^"?\p{L}[\p{L}\p{N} _-]{0,100}"?$/u;

/** What a file probably is, given a first line that has been refused. Nothing if the refusal says it best. */
export function hintFor(text: string): string | undefined {
  if (text.startsWith(FENCE)) return FENCE_MESSAGE;
  if (/}\r+{/.test(text))
    return 'The lines end in a carriage return alone. Save the file with Unix or Windows line endings.';
  if (/^\[\s*{/.test(text)) return `This is a JSON list. ${ONE_VALUE_A_LINE}`;
  return CSV_ROW.test(text) || HEADER.test(text) ? CSV : undefined;
}

/** Why a file whose lines are all valid is probably another format, or nothing. `opening` is its first two lines. */
export function faultOfFormat(name: string, opening: Line[]): string | undefined {
  const [first, second] = opening;
  if (!first) return undefined;
  if (!second && first.text.startsWith('[')) {
    return `This is one JSON list, and would be a single message. ${ONE_VALUE_A_LINE} ${OVERRIDE}`;
  }
  const isCell = (line: Line | undefined): boolean => !/^[[{]/.test(line?.text ?? '');
  const header =
    first.text.startsWith('"') && isCell(second) && !/\.(jsonl|ndjson)$/i.test(name) && HEADER.test(first.text);
  return header || (/\.[ct]sv$/i.test(name) && isCell(first)) ? `${CSV} ${OVERRIDE}` : undefined;
}
