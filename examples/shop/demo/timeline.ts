const start = performance.now();

/** Prints one line of the story. */
export function tell(who: string, what: string): void {
  const seconds = ((performance.now() - start) / 1000).toFixed(2);
  console.log(`${seconds.padStart(6)} s  ${who.padEnd(12)}${what}`);
}

/** Prints a claim about what happened. A false one fails the demo. */
export function claim(holds: boolean, what: string): void {
  console.log(`  ${holds ? '✓' : '✗'} ${what}`);
  if (!holds) process.exitCode = 1;
}
