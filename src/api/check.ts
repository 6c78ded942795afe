import { closest } from 'fastest-levenshtein';
import { z } from 'zod';
import { type ErrorCode, PostriderError, show } from '../errors.js';
import { type Duration, milliseconds } from '../policy/duration.js';

/** The sentence that refuses an unknown name and offers the nearest right one. */
export function unknownName(kind: string, name: string, known: readonly string[]): string {
  const hint = known.length > 0 ? ` Did you mean "${closest(name.slice(0, 100), known)}"?` : '';
  return `Unknown ${kind} ${show(name)}.${hint}`;
}

/** An object schema that refuses unknown options. */
export function options<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys' ? unknownName('option', issue.keys[0]!, Object.keys(shape)) : undefined,
  });
}

/** Makes a schema's transform of a function that throws `PostriderError`, keeping the error's code. */
export function reading<In, Out>(read: (input: In) => Out): (input: In, context: z.RefinementCtx) => Out {
  return (input, context) => {
    try {
      return read(input);
    } catch (error) {
      if (!(error instanceof PostriderError)) throw error;
      context.addIssue({ code: 'custom', message: error.message, params: { code: error.code } });
      return z.NEVER;
    }
  };
}

/** A duration, read as milliseconds. */
export const duration: z.ZodType<number, Duration> = z
  .union([z.number(), z.string()], { error: "Expected a duration, such as 250 or '30m'." })
  .transform(reading((value: Duration) => milliseconds(value, 'It')));

/** A duration above zero. */
export const positiveDuration: z.ZodType<number, Duration> = duration.refine((ms) => ms > 0, 'It must be above zero.');

/** Reads a caller's options, or throws an error that names the first mistake and where it is. */
export function check<Schema extends z.ZodType>(schema: Schema, input: unknown, where: string): z.output<Schema> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  // A misspelt name also makes the right one missing, and is the better clue.
  const { issues } = result.error;
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0]!;
  const code = (issue.code === 'custom' && (issue.params?.code as ErrorCode | undefined)) || 'INVALID_OPTION';
  const path = issue.path.length > 0 ? `, at ${issue.path.join('.')}` : '';
  const message = issue.code === 'invalid_key' ? issue.issues[0]!.message : issue.message;
  throw new PostriderError(code, `${where}${path}: ${message}`);
}
