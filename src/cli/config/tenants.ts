import { z } from 'zod';
import { tenantFields } from '../../admin/tenants.js';
import { options, reading } from '../../api/check.js';
import { checkName } from '../../policy/names.js';
import type { Postrider } from '../../postrider.js';

/** The file's `tenants`: settings by tenant, with those for single queues under `queues`. */
export const tenantsOptions = z.record(
  z.string().transform(reading((name: string) => checkName(name, 'A tenant'))),
  options({ ...tenantFields, queues: z.record(z.string(), options(tenantFields)).optional() }),
);

/** Stores the settings that the file gives. Those that it leaves out, such as an operator's pause, stay as they are. */
export async function applyTenants(post: Postrider, tenants: z.input<typeof tenantsOptions> = {}): Promise<void> {
  for (const [tenant, { queues = {}, ...settings }] of Object.entries(tenants)) {
    await post.tenants.set(tenant, settings);
    for (const [queue, own] of Object.entries(queues)) await post.tenants.set(tenant, own, { queue });
  }
}
