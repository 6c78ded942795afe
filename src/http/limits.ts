/** What one request, and all requests together, may ask of the server. */
export const LIMITS = {
  /** Bytes in one request's body. */
  body: 8 * 1_048_576,
  /** Levels in a body: a message's hundred, and room for what wraps it. */
  nesting: 104,
  /** Messages in one publish, and receipts in one settle or extend. */
  batch: 1000,
  /** Deliveries in one answer. Each may be a mebibyte. */
  page: 250,
  /** Characters after which a page of a list ends early. */
  pageText: 16 * 1_048_576,
  /** Dead letters that are grouped at a time, and so the ids in one change. */
  ids: 5000,
  /** Requests being worked on, other than claims. */
  requests: 2000,
  /** Claims that wait for a delivery. */
  claims: 1000,
  /** Bytes in the bodies of all requests being worked on. */
  buffered: 64 * 1_048_576,
} as const;
