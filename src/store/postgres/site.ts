/** Which store a statement is meant for, and by which clock. */
export interface Site {
  /** The schema's name, quoted. */
  s: string;
  id: string;
  now: () => number | null;
}
