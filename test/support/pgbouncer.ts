import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { query } from './postgres.js';
import { findProgram, freePort, scratchFolder, startServer } from './servers.js';

/** PgBouncer's path, if it is installed. */
export const pgbouncerProgram = findProgram('pgbouncer');

/** Starts PgBouncer in transaction mode in front of the database at `target`. */
export async function startPgBouncer(target: string, settings: Record<string, string | number> = {}) {
  if (!pgbouncerProgram) throw new Error('PgBouncer is not installed (apt-get install pgbouncer)');
  const url = new URL(target);
  const port = await freePort();
  const folder = scratchFolder('pgbouncer');
  const options = {
    listen_addr: '127.0.0.1',
    listen_port: port,
    unix_socket_dir: '',
    auth_type: 'any',
    pool_mode: 'transaction',
    // Takes server connections in turn, so that reliance on session state shows.
    server_round_robin: 1,
    ...settings,
  };
  const lines = [
    '[databases]',
    `* = host=127.0.0.1 port=${url.port} user=${url.username}`,
    '[pgbouncer]',
    ...Object.entries(options).map(([name, value]) => `${name} = ${value}`),
  ];
  writeFileSync(join(folder.path, 'pgbouncer.ini'), `${lines.join('\n')}\n`);
  url.port = String(port);
  const server = await startServer(pgbouncerProgram, ['pgbouncer.ini'], {
    cwd: folder.path,
    ready: () => query(url.href, 'SELECT 1'),
  });
  return {
    /** The target's URL, through PgBouncer. */
    url: url.href,
    log: server.log,
    async destroy() {
      await server.stop();
      await folder.remove();
    },
  };
}
