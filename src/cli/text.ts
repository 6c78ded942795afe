import { readFileSync } from 'node:fs';
import { Failure, MISUSED } from './failure.js';

/** Text that starts as a spreadsheet's row does: a cell, and then a comma, semicolon or tab. */
export const CSV_ROW = /^("[^"\n]*"|[^\s"{[:#,;][^\n:,;\t]*)[,;\t]/;

export const FENCE = '```';
export const FENCE_MESSAGE = `This is a Markdown code fence. Take out the lines that start with ${FENCE}.`;

/** A small file's text, with any kind of line ending made a newline. */
export function readText(name: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(name)).replace(/\r\n?/g, '\n');
  } catch (error) {
    const reason = error instanceof TypeError ? 'it is not UTF-8 text. Save it as UTF-8.' : (error as Error).message;
    throw new Failure(`Cannot read ${name}: ${reason}`, MISUSED);
  }
}
