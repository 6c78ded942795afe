import type { TestProject } from 'vitest/node';
import { postgresBin, startPostgres } from './postgres.js';
import { installed } from './servers.js';

declare module 'vitest' {
  interface ProvidedContext {
    postgresUrl?: string;
  }
}

/** Starts the cluster that test files share. A test that stops or crashes a server starts its own. */
export default async function setup(project: TestProject) {
  if (!installed(postgresBin, 'postgresql')) return;
  // Nothing crashes this cluster, so flushing to disk would only cost time.
  const cluster = await startPostgres({ settings: { fsync: 'off', full_page_writes: 'off' } });
  project.provide('postgresUrl', cluster.url);
  return () => cluster.destroy();
}
