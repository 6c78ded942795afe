import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Failure, MISUSED } from './failure.js';
import { harmless } from './format.js';

/** Asks before a change, and fails unless the answer is yes. */
export async function confirm(action: string): Promise<void> {
  if (!process.stdin.isTTY) throw new Failure(`This would ${action}. Add --yes to go ahead.`, MISUSED);
  const terminal = createInterface({
    input: process.stdin,
    output: process.stderr,
    prompt: `This will ${harmless(action)}. Go ahead? [y/N] `,
  });
  terminal.prompt();
  const [answer = ''] = await Promise.race([once(terminal, 'line'), once(terminal, 'close')]);
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new Failure('Nothing was changed.');
}
