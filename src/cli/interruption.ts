import { FAILED } from './failure.js';

/**
 * Aborts at SIGINT, SIGTERM or SIGHUP, so that a command can end in good order. A further SIGINT or SIGTERM ends the
 * process at once. A further SIGHUP does not, since a terminal that closes can send two.
 */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  const interrupt = (): void => (controller.signal.aborted ? process.exit(FAILED) : controller.abort());
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  process.on('SIGHUP', () => controller.abort());
  return controller.signal;
}
