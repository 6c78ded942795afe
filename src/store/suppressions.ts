/** An address that gets no mail. A `tenant` of `''` stands for every tenant. */
export interface SuppressionRow {
  address: string;
  tenant: string;
  reason: string;
  createdAt: number;
}

export type SuppressionKey = Pick<SuppressionRow, 'address' | 'tenant'>;

/** A page of suppressions in the order of address and tenant. A field that is null matches all. */
export interface SuppressionPage {
  address: string | null;
  tenant: string | null;
  after: SuppressionKey;
  limit: number;
}

/** What the list of suppressed e-mail addresses asks of a store. */
export interface SuppressionStore {
  /** The addresses are distinct. One that is already suppressed for the tenant takes the new reason. */
  add(addresses: string[], tenant: string, reason: string): Promise<void>;
  /** False if there was none. */
  remove(key: SuppressionKey): Promise<boolean>;
  /** Those of the keys that are stored. */
  find(keys: SuppressionKey[]): Promise<SuppressionRow[]>;
  list(page: SuppressionPage): Promise<SuppressionRow[]>;
}
