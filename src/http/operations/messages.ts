import { z } from 'zod';
import { duration, unknownName } from '../../api/check.js';
import type { Message, Postrider, Published } from '../../index.js';
import { fromBinaryEvent, fromEvent } from '../cloudevents.js';
import { LIMITS } from '../limits.js';
import { jsonContent, PROBLEM } from '../openapi.js';
import { type Call, jsonResponse, type Operation } from '../operation.js';
import { parseKeepingData, toMessage } from '../parsing.js';
import { Problem } from '../problems.js';
import { data, instant, published, strings } from '../shapes.js';

/** Only for the document: publishing is the hot path, and the engine checks each message itself. */
const message = z
  .object({
    delay: duration,
    at: instant,
    ttl: duration,
    tenant: z.string(),
    key: z.string(),
    replace: z.boolean(),
    idempotencyKey: z.string(),
    priority: z.int(),
    secret: strings,
    headers: strings,
    queue: z.string(),
  })
  .partial()
  .extend({ topic: z.string(), data });

const oneOrMany = (one: z.ZodType): z.ZodType => z.union([one, z.array(one).max(LIMITS.batch)]);
const event = z.looseObject({ specversion: z.literal('1.0'), id: z.string(), source: z.string(), type: z.string() });

function messagesOf({ request: { headers }, text }: Call): Message | Message[] {
  const mediaType = (headers.get('content-type') ?? '').split(';', 1)[0]!.trim().toLowerCase();
  const structured = mediaType.startsWith('application/cloudevents');
  if (!structured && headers.has('ce-specversion')) return fromBinaryEvent(headers, mediaType, text);
  const parsed = parseKeepingData(text);
  const read = structured ? fromEvent : toMessage;
  if (!Array.isArray(parsed)) return read(parsed);
  if (parsed.length <= LIMITS.batch) return parsed.map(read);
  throw new Problem('TOO_LARGE', `A list may hold at most ${LIMITS.batch} messages. Send fewer at a time.`);
}

function publishOne(
  post: Postrider,
  { topic, data, ...options }: Message,
  key: string | undefined,
): Promise<Published> {
  if ('tx' in options) throw new Problem('INVALID_OPTION', unknownName('option', 'tx', []));
  options.idempotencyKey ??= key;
  return post.publish(topic, data, options);
}

function publishMany(post: Postrider, messages: Message[], key: string | undefined): Promise<Published[]> {
  if (key === '') throw new Problem('INVALID_OPTION', 'Idempotency-Key must not be empty.');
  if (key !== undefined) for (const [n, one] of messages.entries()) one.idempotencyKey ??= `${key}#${n}`;
  return post.publishMany(messages);
}

export const publish: Operation = {
  route: 'POST /v1/messages',
  summary: 'Publish a message, a CloudEvent, or a list of either: all or none',
  scope: 'publish',
  openapi: {
    parameters: [{ name: 'Idempotency-Key', in: 'header', schema: { type: 'string' } }],
    requestBody: {
      required: true,
      content: {
        ...jsonContent(oneOrMany(message)),
        ...jsonContent(event, 'application/cloudevents+json'),
        ...jsonContent(z.array(event), 'application/cloudevents-batch+json'),
      },
    },
    responses: {
      200: { description: 'Nothing new: each was published before.', content: jsonContent(oneOrMany(published)) },
      201: { description: 'Stored durably.', content: jsonContent(oneOrMany(published)) },
      default: PROBLEM,
    },
  },
  async answer(call) {
    const given = messagesOf(call);
    const key = call.request.headers.get('idempotency-key') ?? undefined;
    const result = await (Array.isArray(given)
      ? publishMany(call.post, given, key)
      : publishOne(call.post, given, key));
    const repeated = Array.isArray(result) ? result.every(({ duplicate }) => duplicate) : result.duplicate;
    return jsonResponse(JSON.stringify(result), repeated ? 200 : 201);
  },
};
