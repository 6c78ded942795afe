import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { addressOf, topicOf } from '../../dist/brokers/addresses.js';
import { escapeValue, pack, unescapeValue, unpack } from '../../dist/brokers/headers.js';
import { headers, names, topics } from './arbitraries.js';

const seeded = { seed: 10, numRuns: 2000 };
const prefixes = fc.constantFrom(undefined, 'shop', 'shop.eu');

describe('topics as subjects and routing keys', () => {
  it.each([
    ['order/paid', 'order.paid'],
    ['v1.2/100% sure/#1', 'v1%2E2.100%25%20sure.%231'],
    ['$JS/API/STREAM/DELETE/SHOP', '%24JS.API.STREAM.DELETE.SHOP'],
    ['_INBOX/new_order', '%5FINBOX.new_order'],
    ['заказ/📦', 'заказ.📦'],
  ])('%s is %s', (topic, address) => {
    expect(addressOf(topic)).toBe(address);
    expect(topicOf(address)).toBe(topic);
  });

  it('gives every topic back', () => {
    fc.assert(
      fc.property(topics, prefixes, (topic, prefix) => topicOf(addressOf(topic, prefix), prefix) === topic),
      seeded,
    );
  });

  it('keeps the levels, and lets through nothing that a broker reads as syntax', () => {
    fc.assert(
      fc.property(topics, (topic) => {
        const address = addressOf(topic);
        expect(address.split('.')).toHaveLength(topic.split('/').length);
        expect(address).not.toMatch(/^[_.]|[ *>#$]|\.\.|\.$/);
      }),
      seeded,
    );
  });

  it("reads another system's addresses as they stand", () => {
    expect(topicOf('sale.50%.%2A')).toBe('sale/50%/%2A');
    expect(topicOf('shopping.done', 'shop')).toBe('shopping/done');
  });
});

describe('headers on the wire', () => {
  it('gives every header back, and sends only printable ASCII that no broker obeys', () => {
    fc.assert(
      fc.property(headers, (given) => {
        const wire = pack(given);
        expect(Object.entries(unpack(wire)).sort()).toEqual(Object.entries(given).sort());
        for (const [name, value] of Object.entries(wire)) {
          expect(name).not.toMatch(/^(nats-|b?cc$|x-delay$)|[^\w.-]/i);
          expect(value).toMatch(/^[ -~]+$/);
          expect(value).toBe(value.trim());
        }
      }),
      seeded,
    );
  });

  it('gives every tenant and key back', () => {
    fc.assert(
      fc.property(names, (name) => /^[!-~]+$/.test(escapeValue(name)) && unescapeValue(escapeValue(name)) === name),
      seeded,
    );
  });
});
