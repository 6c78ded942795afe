import { existsSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { jsonSchema } from '../config/schema.js';
import { SCHEMA_FILE, STARTER } from '../config/starter.js';
import { Failure, MISUSED } from '../failure.js';
import { say } from '../output.js';

const USUAL = 'postrider.yaml';

const schemaText = (): string => `${JSON.stringify(jsonSchema(), null, 2)}\n`;

export function init(file = USUAL): void {
  if (!/\.ya?ml$/.test(file)) throw new Failure('The starter is YAML. Give a name that ends in .yaml.', MISUSED);
  if (existsSync(file)) throw new Failure(`${file} exists already, and was left as it is.`);
  writeFileSync(file, STARTER, { flag: 'wx' });
  writeFileSync(join(dirname(file), SCHEMA_FILE), schemaText());
  say([
    `Wrote ${file}, and ${SCHEMA_FILE} for your editor.`,
    `Next: postrider serve${file === USUAL ? '' : ` --config ${file}`}`,
  ]);
}

export function printSchema(): void {
  process.stdout.write(schemaText());
}
