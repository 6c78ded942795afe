import { hash } from 'node:crypto';
import { unescape as percentDecode } from 'node:querystring';
import { z } from 'zod';
import { check } from '../api/check.js';
import { JsonText, type Message } from '../index.js';
import { Problem } from './problems.js';

const required = z.string({ error: 'A CloudEvent needs it, as text.' }).min(1);

const event = z
  .object({
    specversion: z.literal('1.0', 'Expected "1.0".'),
    id: required,
    source: required,
    type: required,
    subject: z.string().nullish(),
    tenant: z.string().nullish(),
    datacontenttype: z.string().nullish(),
    data: z.instanceof(JsonText).optional(),
    data_base64: z.null('Postrider carries JSON. Send "data" instead.').optional(),
  })
  .catchall(z.union([z.string(), z.number(), z.boolean()]).nullable());

/** These are read from a message's headers by tracing, under their own names. */
const TRACE = new Set(['traceparent', 'tracestate']);

/** The message for an event in structured mode. Its attributes are kept as `ce-` headers. */
export function fromEvent(parsed: unknown): Message {
  const { data = null, ...attributes } = check(event, parsed, 'The CloudEvent');
  const { type, source, id, subject, tenant } = attributes;
  const headers = Object.entries(attributes)
    .filter(([, value]) => value != null)
    .map(([name, value]) => [TRACE.has(name) ? name : `ce-${name}`, String(value)]);
  return {
    topic: type,
    data,
    key: subject ?? undefined,
    tenant: tenant ?? undefined,
    // The specification makes the pair unique, and sets no bound on its length.
    idempotencyKey: hash('sha256', JSON.stringify([source, id]), 'base64url'),
    headers: Object.fromEntries(headers),
  };
}

function dataOf(body: string, mediaType: string): JsonText | undefined {
  if (body === '') return undefined;
  if (/^$|[/+]json$/.test(mediaType)) return new JsonText(body);
  if (/^text\/|[/+]xml$/.test(mediaType)) return new JsonText(JSON.stringify(body));
  throw new Problem('UNSUPPORTED_MEDIA_TYPE', 'Send the data of a CloudEvent as application/json, or as text/plain.');
}

/** The message for an event in binary mode, whose attributes are headers and whose body is its data. */
export function fromBinaryEvent(headers: Headers, mediaType: string, body: string): Message {
  const attributes = [...headers]
    .filter(([name]) => name.startsWith('ce-'))
    .map(([name, value]) => [name.slice(3), percentDecode(value.replace(/^"(.*)"$/, '$1'))]);
  const datacontenttype = headers.get('content-type');
  return fromEvent({ ...Object.fromEntries(attributes), datacontenttype, data: dataOf(body, mediaType) });
}
