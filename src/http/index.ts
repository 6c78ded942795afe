export { type HttpApi, httpApi } from './api.js';
export type { Authorize, HttpOptions, Scope, ScopedToken } from './options.js';
