import type pg from 'pg';

/** A statement's deadline grows by a millisecond for this many characters of its arguments. */
const SLOWEST_UPLOAD = 500;

const ignore = (): void => {};

/** Gives how many characters of arguments it sent. */
function send(connection: pg.Connection, text: string, given: string | Iterable<string> | undefined): number {
  if (given === undefined) {
    connection.query(text);
    return 0;
  }
  const { stream } = connection;
  const several = typeof given !== 'string';
  let size = 0;
  stream.cork();
  connection.parse({ name: '', text, types: [] }, true);
  for (const argument of several ? given : [given]) {
    connection.bind({ values: [argument] }, true);
    connection.execute({}, true);
    size += argument.length;
    if (!several) break;
    stream.uncork();
    stream.cork();
  }
  connection.sync();
  stream.uncork();
  return size;
}

/**
 * Runs a statement and gives the first column of each row, as text. With several arguments it runs once for each, in
 * one transaction and one round trip, and the server works on one while the next is made. If no answer comes in time,
 * the socket is destroyed: a dead one would wait for ever.
 */
export function execute(
  client: pg.Client,
  deadline: number,
  text: string,
  argument?: string | Iterable<string>,
): Promise<string[]> {
  let timer: NodeJS.Timeout | undefined;
  let check: NodeJS.Immediate | undefined;
  const allow = (time: number): void => {
    const giveUp = (): void => void client.connection.stream.destroy(new Error(`no answer within ${time} ms`));
    clearTimeout(timer);
    // An answer that arrived while the event loop was blocked is read before the verdict.
    timer = setTimeout(() => (check = setImmediate(giveUp)), time);
  };
  allow(deadline);
  return new Promise<string[]>((resolve, reject) => {
    const results: string[] = [];
    client.query({
      submit(connection: pg.Connection): void {
        const extra = Math.floor(send(connection, text, argument) / SLOWEST_UPLOAD);
        if (extra > 0) allow(deadline + extra);
      },
      handleDataRow: ({ fields }: { fields: (string | null)[] }) => results.push(fields[0] ?? ''),
      handleReadyForQuery: () => resolve(results),
      handleError: reject,
      handleRowDescription: ignore,
      handleCommandComplete: ignore,
    });
  }).finally(() => {
    clearTimeout(timer);
    clearImmediate(check);
  });
}
