import { SingleBar } from 'cli-progress';
import { PostriderError } from '../../errors.js';
import { describe } from '../../policy/text.js';
import type { Message, Postrider } from '../../postrider.js';
import { Failure } from '../failure.js';
import { counted } from '../format.js';
import { interruption } from '../interruption.js';
import { Rehearsal } from './rehearsal.js';
import { type Line, Source } from './source.js';

/** What became of a file's messages. The unrouted are among the published. */
export interface Tally {
  published: number;
  duplicates: number;
  unrouted: number;
}

/** Reads the source through once, under a progress bar if a person is watching. */
async function* pass(source: Source, first: number, title: string): AsyncGenerator<Line[]> {
  const bar = new SingleBar({
    format: `${title} [{bar}] {percentage}%, {eta_formatted} left`,
    clearOnComplete: true,
    linewrap: true,
  });
  bar.start(source.size, 0);
  try {
    yield* source.read(first, (bytes) => bar.update(bytes));
  } finally {
    bar.stop();
  }
}

async function checkAll(
  post: Postrider,
  source: Source,
  first: number,
  messageOf: (line: Line) => Message,
): Promise<void> {
  const rehearsal = new Rehearsal(post);
  try {
    for await (const lines of pass(source, first, 'Checking')) {
      for (const line of lines) {
        try {
          const routed = rehearsal.check(messageOf(line));
          if (routed) await routed;
        } catch (error) {
          throw error instanceof PostriderError && !error.code.startsWith('DATABASE')
            ? source.refusal(line.number, error.message)
            : error;
        }
      }
    }
  } catch (error) {
    if (error instanceof Failure) error.message += ' Nothing was published.';
    throw error;
  }
}

async function publishAll(
  post: Postrider,
  source: Source,
  first: number,
  messageOf: (line: Line) => Message,
): Promise<Tally> {
  const tally: Tally = { published: 0, duplicates: 0, unrouted: 0 };
  const interrupted = interruption();
  let [next, last] = [first, first];
  try {
    for await (const lines of pass(source, first, 'Publishing')) {
      if (interrupted.aborted) throw new Error('Interrupted.');
      last = lines.at(-1)!.number;
      for (const { duplicate, deliveries } of await post.publishMany(lines.map(messageOf))) {
        tally[duplicate ? 'duplicates' : 'published']++;
        if (!duplicate && deliveries.length === 0) tally.unrouted++;
      }
      next = last + 1;
    }
    return tally;
  } catch (error) {
    const unknown = error instanceof PostriderError && error.code === 'OUTCOME_UNKNOWN';
    const doubt = unknown ? ` Lines ${next} to ${last} may have been published too, all or none.` : '';
    throw new Failure(
      `${describe(error)} Published ${counted(tally.published, 'message')}, from the lines before line ${next}.${doubt} To go on, add --from-line ${next}.`,
    );
  }
}

/** Checks every line, and only then publishes them, in order. If that is cut short, the failure says where. */
export async function publishLines(
  post: Postrider,
  file: string,
  first: number,
  messageOf: (line: Line) => Message,
): Promise<Tally> {
  const source = await Source.open(file);
  try {
    await checkAll(post, source, first, messageOf);
    return await publishAll(post, source, first, messageOf);
  } finally {
    await source.close();
  }
}
