/** What to call a delivered mail that not all of its recipients got. */
export function reachOf({ accepted }: { accepted: string[] }): string {
  return accepted.length > 0 ? 'partly delivered' : 'sent to nobody';
}
