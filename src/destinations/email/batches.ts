import type { Delivery } from '../../api/delivery.js';
import { domainOf } from './address.js';
import type { Outgoing } from './mail.js';
import { blamedOnMail, type Reply } from './replies.js';
import type { MailServer } from './server.js';

/** One mail on its way to some of its recipients. */
export interface Sending {
  mail: Outgoing;
  delivery: Delivery;
  /** Is told of replies as they come, so that an attempt which is cut short forgets nobody who has the mail. */
  record(replies: Map<string, Reply>): void;
}

/** Some servers refuse a whole mail that has more recipients than this, or hang up, rather than refuse the surplus. */
const USUAL_LEAST_LIMIT = 50;

/** The size of batch to try after a whole batch was refused, or nothing if its size cannot be the reason. */
function smallerSize(replies: Reply[]): number | undefined {
  const reply = replies.find(({ fate }) => fate === 'unexplained' || fate === 'blocked');
  if (reply && replies.length > USUAL_LEAST_LIMIT) return USUAL_LEAST_LIMIT;
  // Postfix hangs up after 20 unknown recipients. The steps are large, since in a real outage each costs a connection.
  if (reply?.cutOff && replies.length > 1) return Math.ceil(replies.length / 4);
  const refusal = reply?.refusal;
  // A server that answers for each recipient would have taken the first.
  return refusal?.maybeTooMany && !refusal.ofRecipient && replies.length > 1 ? replies.length >> 1 : undefined;
}

/**
 * Finds the refusals that look like their recipient's own, because the server took others in the same transaction:
 * a later one, or earlier ones where no second recipient was refused alike, as happens when a quota runs out.
 */
function singledOut(batch: string[], replies: Reply[], senderDomain: string): Map<string, string> {
  // A server that will not relay for us still takes a copy for our own domain, which proves nothing about others.
  const lastAccepted = (wanted: (domain: string) => boolean): number =>
    batch.findLastIndex((address, n) => replies[n]!.fate === 'accepted' && wanted(domainOf(address)));
  const lastOfAll = lastAccepted(() => true);
  const lastOutside = lastAccepted((domain) => domain !== senderDomain);
  const counts = new Map<string | undefined, number>();
  for (const { refusal } of replies) counts.set(refusal?.kind, (counts.get(refusal?.kind) ?? 0) + 1);

  const kinds = new Map<string, string>();
  batch.forEach((address, n) => {
    const { fate, refusal } = replies[n]!;
    if (fate !== 'unexplained' || !refusal) return;
    const last = domainOf(address) === senderDomain ? lastOfAll : lastOutside;
    if (last > n || (last >= 0 && counts.get(refusal.kind) === 1)) kinds.set(address, refusal.kind);
  });
  return kinds;
}

/**
 * Sends through one server, in as many transactions as it needs. Recipients who were refused without explanation
 * beside others who were accepted go in the next transaction, which is how any limit on recipients is found out.
 */
export async function sendInBatches(
  server: MailServer,
  recipients: string[],
  { mail, delivery, record }: Sending,
): Promise<Map<string, Reply>> {
  const result = new Map<string, Reply>();
  const suspects = new Map<string, string>();
  let left = recipients;
  let size = left.length;
  while (left.length > 0) {
    const batch = left.slice(0, size);
    const replies = await server.send(mail, batch, delivery);
    const lastAccepted = replies.findLastIndex(({ fate }) => fate === 'accepted');
    const smaller = lastAccepted < 0 ? smallerSize(replies) : undefined;
    if (smaller) {
      size = smaller;
      continue;
    }

    const again: string[] = [];
    batch.forEach((address, n) => {
      const reply = replies[n]!;
      const unexplained = reply.fate === 'unexplained';
      const own = unexplained && lastAccepted < 0 && suspects.get(address) === reply.refusal?.kind;
      result.set(address, own ? blamedOnMail(reply) : reply);
      if (unexplained && lastAccepted >= 0) again.push(address);
    });
    record(result);
    left = left.slice(batch.length);

    // What stopped this transaction as a whole would stop the others too.
    const stopped = replies.find(({ fate, refusal }) => fate !== 'accepted' && !refusal?.ofRecipient);
    if (stopped && lastAccepted < 0) {
      const reply: Reply = stopped.fate === 'unconfirmed' ? { ...stopped, fate: 'deferred' } : stopped;
      for (const address of left) result.set(address, reply);
      break;
    }
    if (again.length > 0) {
      for (const [address, kind] of singledOut(batch, replies, domainOf(mail.returnPath.address))) {
        suspects.set(address, kind);
      }
      if (batch.length - lastAccepted > 2) size = lastAccepted + 1;
      left = left.concat(again);
    }
    if (left.length > 0) delivery.signal.throwIfAborted();
  }
  record(result);
  return result;
}
