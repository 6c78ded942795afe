import { append } from './functions/append.js';
import { checks } from './functions/checks.js';
import { claim } from './functions/claim.js';
import { finish } from './functions/finish.js';
import { poll } from './functions/poll.js';
import { publish } from './functions/publish.js';
import { settle } from './functions/settle.js';
import { upkeep } from './functions/upkeep.js';
import { tables } from './tables.js';

/** Forward only. Each takes the quoted schema name, and its position is its version. */
const MIGRATIONS: ((s: string) => string)[] = [
  (s) => [tables, finish, append, checks, publish, claim, poll, settle, upkeep].map((part) => part(s)).join(''),
];

export const LATEST: number = MIGRATIONS.length;

/** The SQL that brings a schema from version `from` to the latest. It belongs in one transaction. */
export function migrationSql(schema: string, from: number): string {
  const s = `"${schema}"`;
  // A role may own the schema and yet have no right to create one, which "if not exists" would still ask for.
  const start = `do $$ begin if to_regnamespace('${s}') is null then create schema ${s}; end if; end $$;
create table ${s}.migrations (version integer primary key, applied_at timestamptz not null default now());`;
  const steps = MIGRATIONS.map((step, n) => `${step(s)}\ninsert into ${s}.migrations (version) values (${n + 1});\n`);
  return [from === 0 ? start : '', ...steps.slice(from)].join('\n');
}
