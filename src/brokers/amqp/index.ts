export type { Source } from '../source.js';
export { type AmqpOptions, amqp } from './relay.js';
export { type AmqpSourceOptions, amqpSource } from './source.js';
