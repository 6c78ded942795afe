export { isPublicAddress } from './guard.js';
export { generateSigningSecret } from './signature.js';
export { type WebhookOptions, webhook, webhookRetry } from './webhook.js';
