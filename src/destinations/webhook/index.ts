export type { Endpoint, EndpointChanges, NewEndpoint } from './endpoint.js';
export { Endpoints } from './endpoints.js';
export type { EndpointsOptions } from './endpoints-options.js';
export { isPublicAddress } from './guard.js';
export { generateSigningSecret } from './signature.js';
export { type WebhookOptions, webhook, webhookRetry } from './webhook.js';
