/** One change, with its details as JSON. */
export interface AuditRow {
  id: string;
  at: number;
  actor: string;
  action: string;
  tenant: string;
  details: string;
}

export interface AuditPage {
  after: string | null;
  limit: number;
  newestFirst: boolean;
  actor?: string | undefined;
  action?: string | undefined;
  tenant?: string | undefined;
}

export interface AuditStore {
  /** Also deletes a few rows that are older than `keep`, so that the log needs no other pruning. */
  add(row: Omit<AuditRow, 'id' | 'at'>, keep: number): Promise<void>;
  list(page: AuditPage): Promise<AuditRow[]>;
}

/** The statement behind `list`, in the dialect that both stores share. `value` gives the SQL for a field of the page. */
export function auditSql(from: string, page: AuditPage, value: (field: keyof AuditPage) => string): string {
  const [direction, beyond] = page.newestFirst ? ['desc', '<'] : ['asc', '>'];
  const given = (['actor', 'action', 'tenant'] as const).filter((field) => page[field] !== undefined);
  const all = given.map((field) => `${field} = ${value(field)}`);
  if (page.after !== null) all.push(`a.id ${beyond} cast(${value('after')} as bigint)`);
  return `select cast(a.id as text) as id, at, actor, action, tenant, details from ${from} a
    where ${all.join(' and ') || 'true'} order by a.id ${direction} limit cast(${value('limit')} as integer)`;
}
