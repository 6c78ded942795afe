export type { CatalogueEvent, EventOptions } from './catalogue.js';
export type { Endpoint, EndpointChanges, EndpointFilter, NewEndpoint } from './endpoint.js';
export type {
  EndpointAttempt,
  EndpointDelivery,
  EndpointDeliveryOptions,
  EndpointDeliveryPage,
} from './endpoint-deliveries.js';
export { Endpoints } from './endpoints.js';
export type { EndpointsOptions } from './endpoints-options.js';
export { isPublicAddress } from './guard.js';
export type { NetworkOptions, TlsOptions } from './network-options.js';
export { generateSigningSecret } from './signature.js';
export type { DisabledNotice } from './upkeep.js';
export { type WebhookOptions, webhook, webhookRetry } from './webhook.js';
