/** Leaves out the flags that were not given, so that they neither override nor count as a filter. */
export function onlyGiven<Values extends object>(values: Values): Partial<Values> {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined)) as Partial<Values>;
}
