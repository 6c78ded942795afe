import { z } from 'zod';
import type { Operation } from './operation.js';
import * as shapes from './shapes.js';

type JsonSchema = z.core.JSONSchema.BaseSchema;

/** The answer of any operation that is refused or fails. */
export const PROBLEM = { $ref: '#/components/responses/Problem' };
export const IDEMPOTENCY_KEY = { name: 'Idempotency-Key', in: 'header', schema: { type: 'string' } };

const CONVERSION = { io: 'input', unrepresentable: 'any' } as const;

const capitalized = (name: string): string => name[0]!.toUpperCase() + name.slice(1);
const referenceTo = (name: string): string => `#/components/schemas/${name}`;

/** A body or answer for an operation's `openapi` field. Its schema must be one that shapes.ts exports. */
export function jsonContent(name: keyof typeof shapes, mediaType = 'application/json'): object {
  return { [mediaType]: { schema: { $ref: referenceTo(capitalized(name)) } } };
}

/** A replacer that mends what Zod's JSON Schema means differently to OpenAPI's tools. */
function forOpenApi(key: string, value: JsonSchema): unknown {
  if (key === '$id' || key === '$schema') return undefined;
  // Zod keeps recursive schemas apart, behind references that OpenAPI cannot follow. The only one is "any JSON value".
  if (value?.$ref?.includes('__shared')) return {};
  if (value?.default === undefined) return value;
  // Generators make a field that has a default required, in requests too.
  const { default: usual, description = '', ...rest } = value;
  return { ...rest, description: `${description} Default: ${JSON.stringify(usual)}.`.trim() };
}

/** The document's named schemas: every one that shapes.ts exports, and each operation's own. */
class Schemas {
  readonly #registry = z.registry<{ id: string }>();

  constructor() {
    for (const [name, shape] of Object.entries(shapes)) if (shape instanceof z.ZodType) this.content(shape, name);
  }

  /** JSON content that refers to the schema, which gets `name` unless it has one. */
  content(schema: z.ZodType, name: string): object {
    if (!this.#registry.has(schema)) this.#registry.add(schema, { id: capitalized(name) });
    return { 'application/json': { schema: { $ref: referenceTo(this.#registry.get(schema)!.id) } } };
  }

  toJSON(): Record<string, JsonSchema> {
    const { schemas } = z.toJSONSchema(this.#registry, { ...CONVERSION, uri: referenceTo });
    const { __shared: _, ...named } = schemas;
    return JSON.parse(JSON.stringify(named, forOpenApi));
  }
}

function parameters({ route, query }: Operation): object[] {
  const { properties = {}, required = [] } = query ? z.toJSONSchema(query, CONVERSION) : {};
  return [
    ...Array.from(route.matchAll(/{(\w+)}/g), ([, name]) => ({
      name,
      in: 'path',
      required: true,
      schema: { type: 'string' },
    })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: 'query',
      required: required.includes(name),
      schema,
    })),
  ];
}

function entry(operation: Operation, schemas: Schemas): object {
  const { id, route, summary, scope, body, result, status = result ? 200 : 204, openapi } = operation;
  return {
    operationId: id,
    tags: [/\/(?!v1)([a-z-]+)/.exec(route)![1]],
    summary,
    description: operation.confinable ? undefined : 'Closed to a caller that is limited to a tenant or to queues.',
    security: [{ token: scope ? [scope] : [] }],
    parameters: parameters(operation),
    requestBody: body && { required: !body.safeParse({}).success, content: schemas.content(body, `${id}Request`) },
    responses: {
      [status]: { description: 'Done.', content: result && schemas.content(result, `${id}Response`) },
      default: PROBLEM,
    },
    ...openapi,
  };
}

function healthCheck(operationId: string, summary: string): object {
  const responses = { 200: { description: 'Yes.' }, 503: { description: 'No.' } };
  return { get: { operationId, tags: ['health'], summary, security: [], responses } };
}

/** The OpenAPI document of these operations. */
export function openApi(operations: Operation[]): object {
  const schemas = new Schemas();
  const paths: Record<string, object> = {
    '/healthz': healthCheck('checkHealth', 'Whether the process is delivering'),
    '/readyz': healthCheck('checkReadiness', 'Whether the database answers'),
  };
  for (const operation of operations) {
    const [method, path] = operation.route.split(' ') as [string, string];
    paths[path] = { ...paths[path], [method.toLowerCase()]: entry(operation, schemas) };
  }
  return {
    openapi: '3.1.0',
    info: { title: 'Postrider', version: '1' },
    // Relative to the document, so that it holds under any prefix.
    servers: [{ url: '.' }],
    paths,
    components: {
      schemas: schemas.toJSON(),
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      responses: {
        Problem: { description: 'Refused or failed.', content: jsonContent('problem', 'application/problem+json') },
      },
    },
  };
}
