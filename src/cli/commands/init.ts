import { randomBytes } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ENV_FILE, loadEnvFile } from '../config/env.js';
import { jsonSchema } from '../config/schema.js';
import { SCHEMA_FILE, STARTER } from '../config/starter.js';
import { Failure, MISUSED } from '../failure.js';
import { say } from '../output.js';

const USUAL = 'postrider.yaml';
const KEYS = 'POSTRIDER_SECRET_KEYS';

const schemaText = (): string => `${JSON.stringify(jsonSchema(), null, 2)}\n`;

/** Makes a secret key unless there is one, and says what it did. An existing file may be shared, so it is left alone. */
function provideKey(folder: string): string {
  const file = join(folder, ENV_FILE);
  if (process.env[KEYS]) return `Secrets will be encrypted with ${KEYS}, which is set already.`;
  if (existsSync(file)) {
    return `${file} exists already, and was left as it is. To encrypt secrets, add ${KEYS} to it. "openssl rand -base64 32" makes a key.`;
  }
  writeFileSync(file, `${KEYS}=${randomBytes(32).toString('base64url')}\n`, { flag: 'wx', mode: 0o600 });
  return `Wrote a secret key to ${file}. Back it up, and keep it out of version control.`;
}

export function init(file = USUAL): void {
  if (!/\.ya?ml$/.test(file)) throw new Failure('The starter is YAML. Give a name that ends in .yaml.', MISUSED);
  if (existsSync(file)) throw new Failure(`${file} exists already, and was left as it is.`);
  loadEnvFile(dirname(file));
  writeFileSync(file, STARTER, { flag: 'wx' });
  writeFileSync(join(dirname(file), SCHEMA_FILE), schemaText());
  say([
    `Wrote ${file}, and ${SCHEMA_FILE} for your editor.`,
    provideKey(dirname(file)),
    `Next: postrider serve${file === USUAL ? '' : ` --config ${file}`}`,
  ]);
}

export function printSchema(): void {
  process.stdout.write(schemaText());
}
