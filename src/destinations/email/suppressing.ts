import type { Delivery } from '../../api/delivery.js';
import { Outage } from '../../api/verdicts.js';
import { describe, presentable } from '../../policy/text.js';
import { isBadAddress, isLasting, type Reply } from './replies.js';
import type { Suppressions } from './suppressions.js';

/** The recipients who may not get the mail, each with the reason, which is also noted in the history. */
export async function suppressedAmong(
  suppressions: Suppressions,
  recipients: string[],
  delivery: Delivery,
): Promise<Map<string, string>> {
  const reasons = await suppressions.reasonsFor(recipients, delivery.tenant).catch((cause) => {
    throw new Outage('The suppressions could not be read', { cause });
  });
  for (const [address, reason] of reasons) delivery.note(`Skipped ${address}, which is suppressed: ${reason}`);
  return reasons;
}

/** Suppresses the recipients whom a server refused for good. A failure here must not change the mail's outcome. */
export async function suppressRefused(
  suppressions: Suppressions,
  refused: [string, Reply][],
  { secret, tenant, note }: Delivery,
): Promise<void> {
  const secrets = Object.values(secret ?? {}).map((value) => value.toLowerCase());
  try {
    for (const [address, { refusal, text }] of refused) {
      // Suppressions are stored in clear and for good, which an address that came as a secret must not be.
      const isSecret = secrets.some((value) =>
        value.includes(address.slice(0, address.lastIndexOf('@') + 1).toLowerCase()),
      );
      if (!refusal || !isLasting(refusal) || isSecret) continue;
      const reason = presentable(text.replace(`${address}: `, ''), secret);
      // A mailbox that exists may refuse only this tenant's sender.
      await suppressions.add(address, { reason, tenant: isBadAddress(refusal) ? undefined : tenant });
    }
  } catch (error) {
    note(`A refused address could not be suppressed: ${describe(error)}`);
  }
}
