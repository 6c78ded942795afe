import { FAILED } from './failure.js';

/** Aborts at SIGINT or SIGTERM, so that a command can end in good order. A second signal ends the process at once. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  const interrupt = (): void => (controller.signal.aborted ? process.exit(FAILED) : controller.abort());
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  return controller.signal;
}
