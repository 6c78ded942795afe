import { isPostgres, sql } from '../faults/scene.js';

const COLUMNS = {
  postgres: `select table_name::text as "table", column_name::text as name, udt_name::text as type, is_nullable = 'NO' as required
    from information_schema.columns where table_schema = 'postrider' order by table_name, ordinal_position`,
  sqlite: `select substr(t.name, length('postrider_') + 1) as "table", c.name, lower(c.type) as type, c."notnull" as required
    from sqlite_schema t, pragma_table_info(t.name) c where t.type = 'table' order by t.name, c.cid`,
};
const INDEXES = {
  postgres: `select indexdef as text from pg_indexes where schemaname = 'postrider' order by indexname`,
  sqlite: `select sql as text from sqlite_schema where type = 'index' and sql is not null order by name`,
};

const kindOf = (database) => (isPostgres(database) ? 'postgres' : 'sqlite');

/** A store's columns, each as `{ table, name, type, required }`. */
export const columnsOf = (database) => sql(database, COLUMNS[kindOf(database)]);

/** A store's columns and indexes, one to a line. */
export async function layoutOf(database): Promise<string> {
  const columns = (await columnsOf(database)).map(
    (c) => `${c.table}.${c.name} ${c.type}${c.required ? ' not null' : ''}`,
  );
  const indexes = (await sql(database, INDEXES[kindOf(database)])).map(({ text }) => text);
  return `${[...columns, ...indexes].join('\n')}\n`;
}
