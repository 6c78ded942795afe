import { z } from 'zod';
import type { Metrics } from '../metrics.js';
import { openApi } from '../openapi.js';
import { type Operation, operation } from '../operation.js';
import { SCOPES } from '../options.js';

/** What the API says of itself. `all` gives every operation, these included. */
export function about(metrics: Metrics, all: () => Operation[]): Operation[] {
  let document: object | undefined;
  return [
    operation(
      {
        route: 'GET /v1/token',
        summary: 'Say what the caller may do',
        result: z.object({ scopes: z.array(z.enum(SCOPES)) }),
      },
      ({ scopes }) => ({ scopes }),
    ),
    operation({ route: 'GET /openapi.json', summary: 'This document', result: z.looseObject({}) }, () => {
      document ??= openApi(all());
      return document;
    }),
    operation(
      {
        route: 'GET /metrics',
        summary: 'Metrics for Prometheus',
        scope: 'read',
        openapi: { responses: { 200: { description: 'Done.', content: { 'text/plain': {} } } } },
      },
      () => metrics.scrape(),
    ),
  ];
}
