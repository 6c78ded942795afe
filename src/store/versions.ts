import { PostriderError } from '../errors.js';

/** Whether migrations have to run. Refuses a schema that this release cannot use or may not change. */
export function needsMigration(schema: string, stored: number, latest: number, allowed: boolean): boolean {
  if (stored > latest) {
    throw new PostriderError(
      'SCHEMA_TOO_NEW',
      `The schema "${schema}" is at version ${stored}, and this release of Postrider knows only version ${latest}. Upgrade the postrider package.`,
    );
  }
  if (stored < latest && !allowed) {
    throw new PostriderError(
      'SCHEMA_OUTDATED',
      `The schema "${schema}" is ${stored === 0 ? 'missing' : `at version ${stored}`} and must be at version ${latest}. Run "postrider migrate", or open it once with migrate: true.`,
    );
  }
  return stored < latest;
}
