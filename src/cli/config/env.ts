import { statSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'dotenv';
import { Failure, MISUSED } from '../failure.js';
import { readText } from '../text.js';

export const ENV_FILE = '.env';

/** An unquoted value with # inside it. A shell keeps all of it, and dotenv only what comes before the #. */
const CUT_SHORT = /^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*[^\s"'`#][^\n#]*(?<!\s)#/gm;

/**
 * Sets the variables of a folder's `.env` that the environment lacks, and gives their names. The file may be an
 * application's too, so only Postrider's own variables and those that `configuration` mentions are checked.
 */
export function loadEnvFile(folder: string, configuration = ''): Set<string> {
  const file = join(folder, ENV_FILE);
  // Python's virtual environments are folders that often have this name.
  if (statSync(file, { throwIfNoEntry: false })?.isDirectory() ?? true) return new Set();
  const text = readText(file);
  const doubtful = Array.from(text.matchAll(CUT_SHORT), ([, name]) => name!).find(
    (name) => !process.env[name] && (/^(POSTRIDER_|PG)/.test(name) || configuration.includes(`{${name}`)),
  );
  if (doubtful) {
    throw new Failure(`${file}: A # would cut the value of ${doubtful} short. Put the value in quotes.`, MISUSED);
  }
  const lacking = Object.entries(parse(text)).filter(([name, value]) => value && !process.env[name]);
  for (const [name, value] of lacking) process.env[name] = value;
  return new Set(lacking.map(([name]) => name));
}
