import { z } from 'zod';
import type { Metrics } from '../metrics.js';
import { openApi } from '../openapi.js';
import { confinable, type Operation, operation } from '../operation.js';
import { grant } from '../shapes.js';

/** What the API says of itself. `all` gives every operation, these included. */
export function about(metrics: Metrics, all: () => Operation[]): Operation[] {
  let document: object | undefined;
  return [
    confinable(
      {
        id: 'getToken',
        route: 'GET /v1/token',
        summary: 'Say what the caller may do',
        result: grant,
      },
      ({ caller }) => caller,
    ),
    confinable(
      { id: 'getOpenApi', route: 'GET /openapi.json', summary: 'This document', result: z.looseObject({}) },
      () => {
        document ??= openApi(all());
        return document;
      },
    ),
    operation(
      {
        id: 'getMetrics',
        route: 'GET /metrics',
        summary: 'Metrics for Prometheus',
        scope: 'read',
        openapi: {
          responses: { 200: { description: 'Done.', content: { 'text/plain': { schema: { type: 'string' } } } } },
        },
      },
      () => metrics.scrape(),
    ),
  ];
}
