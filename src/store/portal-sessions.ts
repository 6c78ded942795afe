/** The short-lived tokens with which customers reach the webhook portal. Only their hashes are stored. */
export interface PortalSessionStore {
  /** Stores a session for `lifetime` milliseconds, and gives when it expires. It also deletes those that have expired. */
  create(tokenHash: string, tenant: string, lifetime: number): Promise<number>;
  /** The tenant of a session that has not expired. */
  tenantOf(tokenHash: string): Promise<string | undefined>;
}
