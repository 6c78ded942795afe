/** The values of an unfinished delivery's `stage` column. SQL has to spell them as literals for its partial indexes. */

/** Not due yet, or due and not yet promoted. */
export const TIMER = 0;
export const READY = 1;
/** Due, but behind another delivery of its ordered key. */
export const PARKED = 2;
/** Due, but suspected of killing its worker, and so claimed apart from the others. */
export const SUSPECT = 3;
/** Part of a digest, and claimed only along with the delivery that holds the digest's key. */
export const IN_DIGEST = 4;
/** Running, while its message has been erased. It has no tenant or key, and its end stores nothing. */
export const ERASED = 5;
