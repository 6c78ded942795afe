import { z } from 'zod';
import type { Operation } from './operation.js';
import { problem } from './shapes.js';

/** The answer of any operation that is refused or fails. */
export const PROBLEM = { $ref: '#/components/responses/Problem' };

function schemaOf(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  return rest;
}

export function jsonContent(schema: z.ZodType, mediaType = 'application/json'): object {
  return { [mediaType]: { schema: schemaOf(schema) } };
}

function parameters({ route, query }: Operation): object[] {
  const { properties = {}, required = [] } = query ? schemaOf(query) : {};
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

function entry(operation: Operation): object {
  const { route, summary, scope, body, result, status = result ? 200 : 204, openapi } = operation;
  const [method, ...levels] = route.toLowerCase().match(/(?!v1)\b[a-z]+/g)!;
  return {
    operationId: method + levels.map((level) => level[0]!.toUpperCase() + level.slice(1)).join(''),
    tags: levels.slice(0, 1),
    summary,
    security: [{ token: scope ? [scope] : [] }],
    parameters: parameters(operation),
    requestBody: body && { content: jsonContent(body) },
    responses: {
      [status]: { description: 'Done.', content: result && jsonContent(result) },
      default: PROBLEM,
    },
    ...openapi,
  };
}

function check(summary: string): object {
  return { get: { summary, security: [], responses: { 200: { description: 'Yes.' }, 503: { description: 'No.' } } } };
}

/** The OpenAPI document of these operations. */
export function openApi(operations: Operation[]): object {
  const paths: Record<string, object> = {
    '/healthz': check('Whether the process is delivering'),
    '/readyz': check('Whether the database answers'),
  };
  for (const operation of operations) {
    const [method, path] = operation.route.split(' ') as [string, string];
    paths[path] = { ...paths[path], [method.toLowerCase()]: entry(operation) };
  }
  return {
    openapi: '3.1.0',
    info: { title: 'Postrider', version: '1' },
    // Relative to the document, so that it holds under any prefix.
    servers: [{ url: '.' }],
    paths,
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      responses: {
        Problem: { description: 'Refused or failed.', content: jsonContent(problem, 'application/problem+json') },
      },
    },
  };
}
