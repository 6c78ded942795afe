/** The exit code of a command that could not do its work, or that found trouble. */
export const FAILED = 1;
/** The exit code for a mistake in the arguments, the configuration or the input. Nothing was changed. */
export const MISUSED = 2;

/** Ends a command with a message and an exit code. */
export class Failure extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode = FAILED) {
    super(message);
    this.exitCode = exitCode;
  }
}
