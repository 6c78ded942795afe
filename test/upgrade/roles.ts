import { randomBytes } from 'node:crypto';
import { query } from '../support/postgres.js';

/** Makes a role with these grants, and gives the database's URL for it. The role goes with the tests' cluster. */
export async function asNewRole(database: string, grants: string[] = []): Promise<string> {
  const url = new URL(database);
  url.username = `role_${randomBytes(6).toString('hex')}`;
  await query(database, `create role ${url.username} login`);
  for (const grant of grants) await query(database, `grant ${grant} to ${url.username}`);
  return url.href;
}
