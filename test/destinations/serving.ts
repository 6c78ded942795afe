import { Endpoints } from 'postrider/webhook';
import { openAtRest } from '../support/post.js';
import { startReceiver } from './receiver.js';

export const SECRET_KEYS = ['a-key-for-tests-of-32-characters'];
export const LOOPBACK = { allow: ['127.0.0.1/32'] };

/** A worker that serves endpoints on a test clock, and a receiver for them. */
export async function serving(store, options = {}, endpointOptions: object = LOOPBACK) {
  const opened = await openAtRest(store, { secretKeys: SECRET_KEYS, ...options });
  const endpoints = new Endpoints(opened.post, endpointOptions);
  opened.post.work(endpoints.handlers);
  const receiver = await startReceiver();
  const create = (more = {}) => endpoints.create({ url: receiver.url, subscribe: 'order/*', tenant: 'north', ...more });
  const publish = async (data: unknown = 1, tenant = 'north', topic = 'order/paid') => {
    await opened.post.publish(topic, data, { tenant });
    await opened.clock.advance();
  };
  return { ...opened, endpoints, receiver, create, publish };
}
