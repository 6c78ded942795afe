/** How SQL names a store's objects: `${s}.table`, and `${f}function`. */
export interface Names {
  /** The schema's name, quoted. */
  s: string;
  /** The schema, and the prefix of this release's functions and types. */
  f: string;
}

/** Which store a statement is meant for, and by which clock. */
export interface StoreContext extends Names {
  id: string;
  now: () => number | null;
}
