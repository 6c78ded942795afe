/** Whether a worker has a handler for a queue, by its name or by a prefix that ends in `*`. */
export function serves({ queues }: { queues: string[] }, name: string): boolean {
  return queues.some((served) => (served.endsWith('*') ? name.startsWith(served.slice(0, -1)) : served === name));
}
