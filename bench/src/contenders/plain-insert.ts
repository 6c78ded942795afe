import { connect } from '../postgres.js';
import type { Client, Setup } from './contender.js';

const notAQueue = () => Promise.reject(new Error('A plain INSERT only stands in for publishing in a transaction'));

/** The least that any outbox adds to a transaction: one row. */
export async function open({ database }: Setup): Promise<Client> {
  const client = await connect(database);
  await client.query('CREATE TABLE outbox (id bigserial PRIMARY KEY, topic text, data text)');
  return {
    publishIn: (tx, topic, { data }) => tx.query('INSERT INTO outbox (topic, data) VALUES ($1, $2)', [topic, data]),
    publish: notAQueue,
    publishMany: notAQueue,
    work: notAQueue,
    hasUnfinished: notAQueue,
    close: () => client.end(),
  };
}
