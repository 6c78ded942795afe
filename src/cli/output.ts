import { harmless } from './format.js';

/** Prints lines for people. */
export function say(lines: string | string[]): void {
  for (const line of [lines].flat()) process.stdout.write(`${harmless(line)}\n`);
}

/** Prints to standard error, which scripts do not parse. */
export function warn(text: string): void {
  process.stderr.write(`${harmless(text)}\n`);
}

/** Prints a result as JSON if that was asked for, and otherwise as the lines. */
export function report({ json }: { json?: boolean }, result: object, lines: string | string[]): void {
  say(json ? JSON.stringify(result) : lines);
}
