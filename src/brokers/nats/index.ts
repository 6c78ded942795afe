export type { Source } from '../source.js';
export { type NatsOptions, nats } from './relay.js';
export { type NatsSourceOptions, natsSource } from './source.js';
