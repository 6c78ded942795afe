import { Postrider } from '../../postrider.js';
import * as postgres from '../../store/postgres/migrations/index.js';
import * as sqlite from '../../store/sqlite/migrations/index.js';
import { connectionOf, type Flags } from '../config/connection.js';
import { Failure, MISUSED } from '../failure.js';
import { report } from '../output.js';

export async function migrate(flags: Flags & { print?: boolean; from?: number }): Promise<void> {
  const { options, kind, shown, missing } = connectionOf(flags);
  const { LATEST: version, migrationSql } = { postgres, sqlite }[kind];
  const { from = 0 } = flags;
  if (from < 0 || from > version || (from > 0 && !flags.print)) {
    throw new Failure(`--from goes with --print, and is a version from 0 to ${version}.`, MISUSED);
  }
  if (flags.print) {
    const preparations = kind === 'postgres' ? postgres.preparationsSql(options.schema, from) : [];
    const sql = [...preparations, migrationSql(options.schema, from)]
      .map((one) => `begin;\n${one}\ncommit;\n`)
      .join('');
    return void process.stdout.write(flags.json ? `${JSON.stringify({ version, sql })}\n` : sql);
  }
  await (await Postrider.open(options)).close();
  const line = `The schema "${options.schema}" in ${shown}${missing ? ' (newly created)' : ''} is at version ${version}.`;
  report(flags, { database: shown, schema: options.schema, version }, line);
}
