import { type SuppressionFilter, Suppressions } from '../../destinations/email/suppressions.js';
import { type Flags, withPostrider } from '../config/connection.js';
import { Failure } from '../failure.js';
import { moment, table } from '../format.js';
import { report, warn } from '../output.js';

interface SuppressionFlags extends Flags, Pick<SuppressionFilter, 'after' | 'limit'> {
  tenant?: string;
  reason?: string;
}

const whose = (tenant: string | undefined): string => (tenant === undefined ? 'every tenant' : `the tenant ${tenant}`);

export function listSuppressions(address: string | undefined, flags: SuppressionFlags): Promise<void> {
  return withPostrider(flags, async (post) => {
    const { tenant, after, limit } = flags;
    const page = await new Suppressions(post).list({ address, tenant, after, limit });
    const rows = page.items.map((one) => [one.address, one.tenant ?? '(all)', moment(one.createdAt), one.reason]);
    const head = ['ADDRESS', 'TENANT', 'SINCE', 'REASON'];
    report(flags, page, rows.length > 0 ? table([head, ...rows]) : 'No suppression matches.');
    if (page.next && !flags.json) warn(`There are more: add --after ${page.next}`);
  });
}

export function suppress(addresses: string[], flags: SuppressionFlags): Promise<void> {
  return withPostrider(flags, async (post) => {
    const { tenant, reason } = flags;
    await new Suppressions(post).add(addresses, { tenant, reason });
    await post.audit.recordOnce('suppressions.add', { count: addresses.length, reason }, tenant);
    report(flags, { addresses, tenant }, `Suppressed ${addresses.join(', ')} for ${whose(tenant)}.`);
  });
}

export function unsuppress(address: string, flags: SuppressionFlags): Promise<void> {
  return withPostrider(flags, async (post) => {
    const { tenant } = flags;
    const suppressions = new Suppressions(post);
    const removed = await suppressions.remove(address, { tenant });
    const { items } = await suppressions.list({ address, limit: 10 });
    const others =
      items.length > 0 ? ` It is still suppressed for ${items.map((one) => whose(one.tenant)).join(', ')}.` : '';
    if (!removed) throw new Failure(`${address} has no suppression for ${whose(tenant)}.${others}`);
    await post.audit.recordOnce('suppressions.remove', {}, tenant);
    report(flags, { address, tenant }, `Lifted the suppression of ${address} for ${whose(tenant)}.${others}`);
  });
}
