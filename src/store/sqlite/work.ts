import type { WorkStore } from '../store.js';
import { claim, gauge, held, renew } from './claim.js';
import type { Connection } from './connection.js';
import { hasDueTimers, look, promote } from './poll.js';
import { settle } from './settle.js';
import { overdue, prune, report } from './upkeep.js';

export function sqliteWork(connection: Connection): WorkStore {
  return {
    async poll(survey) {
      const promoted = (await connection.read(hasDueTimers)) ? await connection.write(promote) : [];
      return { promoted, ...(await connection.read((db) => look(db, survey))) };
    },
    gauge: (asks, suspects) => connection.read((db) => gauge(db, asks, suspects)),
    claim: (request) => connection.write((db) => claim(db, request)),
    renew: (tokens, lease) => connection.write((db) => renew(db, tokens, lease)),
    settle: (settlement) => connection.write((db) => settle(db, settlement)),
    overdue: () => connection.write(overdue),
    held: (holds) => connection.read((db) => held(db, holds)),
    prune: (keep) => connection.write((db) => prune(db, keep)),
    report: (id, text, breakers) => connection.write((db) => report(db, id, text, breakers)),
  };
}
