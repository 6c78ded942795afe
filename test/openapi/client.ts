import createClient from 'openapi-fetch';
import type { components, operations, paths } from './api.js';

type Schemas = components['schemas'];

/** Publishes, consumes and registers an endpoint through the generated types, and gives what it saw. */
export async function useApi(baseUrl: string, token: string) {
  const api = createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${token}` } });
  const jobs = { path: { name: 'jobs' } };
  await api.PUT('/v1/queues/{name}', { params: jobs, body: { subscribe: 'order/*', settings: { a: [{ b: 1 }] } } });

  const message: Schemas['Message'] = { topic: 'order/paid', data: { id: 1 }, key: 7 };
  await api.POST('/v1/messages', { body: message });
  const claim = await api.POST('/v1/queues/{name}/claim', { params: jobs, body: { limit: 1 } });
  const { receipt, id }: Schemas['Pulled'] = claim.data!.items[0]!;
  await api.POST('/v1/claims/settle', { body: { outcomes: [{ receipt, outcome: 'ack' }] } });
  const query: operations['listDeliveries']['parameters']['query'] = { id, limit: 1 };
  const { state, key }: Schemas['Delivery'] = (await api.GET('/v1/deliveries', { params: { query } })).data!.items[0]!;

  const body = { url: 'https://hooks.invalid/', subscribe: ['order/paid'], tenant: 'north' };
  const endpoint: Schemas['Endpoint'] = (await api.POST('/v1/endpoints', { body })).data!;
  // @ts-expect-error An outcome is one of a few words.
  const refused = await api.POST('/v1/claims/settle', { body: { outcomes: [{ receipt, outcome: 'done' }] } });
  const problem: Schemas['Problem'] = refused.error!;
  return { state, key, tenant: endpoint.tenant, refusal: problem.code };
}
