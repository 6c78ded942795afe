/** Adds up the results of several calls, each an object of counts, or of objects of counts. */
export function addCounts<Counts extends object>(results: readonly Counts[]): Counts {
  const names = new Set(results.flatMap((result) => Object.keys(result)));
  const totals = Array.from(names, (name) => {
    const values = results.flatMap((result) => (result as Record<string, number | object>)[name] ?? []);
    const nested = typeof values[0] === 'object';
    return [name, nested ? addCounts(values as object[]) : (values as number[]).reduce((sum, one) => sum + one, 0)];
  });
  return Object.fromEntries(totals);
}
