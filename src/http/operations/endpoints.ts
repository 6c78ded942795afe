import { z } from 'zod';
import { options } from '../../api/check.js';
import { endpointChanges, newEndpoint, rotation } from '../../destinations/webhook/endpoint.js';
import type { Endpoints, NewEndpoint } from '../../destinations/webhook/index.js';
import { show } from '../../errors.js';
import { type Operation, operation } from '../operation.js';
import { Problem } from '../problems.js';
import { endpoint, items, published } from '../shapes.js';

/** Even reading needs it, since an endpoint's URL can hold a credential. */
const scope = 'admin';
const secret = z.object({ signingSecret: z.string() });

export function endpointOperations(endpoints: Endpoints): Operation[] {
  return [
    operation(
      {
        route: 'POST /v1/endpoints',
        summary: 'Register a webhook URL',
        scope,
        body: newEndpoint,
        status: 201,
        result: endpoint.extend(secret.shape),
      },
      ({ body }) => endpoints.create(body as NewEndpoint),
    ),
    operation(
      {
        route: 'GET /v1/endpoints',
        summary: "List all endpoints, or one tenant's",
        scope,
        query: options({ tenant: z.string().optional() }),
        result: items(endpoint),
      },
      async ({ query: { tenant } }) => ({ items: await endpoints.list(tenant === undefined ? undefined : { tenant }) }),
    ),
    operation(
      { route: 'GET /v1/endpoints/{id}', summary: 'Get an endpoint', scope, result: endpoint },
      async ({ name }) => {
        const found = await endpoints.get(name);
        if (!found) throw new Problem('UNKNOWN_QUEUE', `There is no endpoint ${show(name)}.`);
        return found;
      },
    ),
    operation(
      {
        route: 'PATCH /v1/endpoints/{id}',
        summary: 'Change an endpoint',
        scope,
        body: endpointChanges,
        result: endpoint,
      },
      ({ name, body }) => endpoints.update(name, body),
    ),
    operation(
      { route: 'DELETE /v1/endpoints/{id}', summary: 'Remove an endpoint and cancel what waits for it', scope },
      ({ name }) => endpoints.remove(name),
    ),
    operation({ route: 'POST /v1/endpoints/{id}/disable', summary: 'Stop sending', scope }, ({ name }) =>
      endpoints.disable(name),
    ),
    operation({ route: 'POST /v1/endpoints/{id}/enable', summary: 'Start sending again', scope }, ({ name }) =>
      endpoints.enable(name),
    ),
    operation(
      { route: 'POST /v1/endpoints/{id}/test', summary: 'Queue a test message', scope, status: 201, result: published },
      ({ name }) => endpoints.sendTest(name),
    ),
    operation(
      { route: 'GET /v1/endpoints/{id}/secret', summary: 'Get the signing secret', scope, result: secret },
      async ({ name }) => ({ signingSecret: await endpoints.signingSecret(name) }),
    ),
    operation(
      {
        route: 'POST /v1/endpoints/{id}/secret',
        summary: 'Rotate the signing secret',
        scope,
        body: rotation,
        result: secret,
      },
      async ({ name, body }) => ({ signingSecret: await endpoints.rotateSecret(name, body) }),
    ),
  ];
}
