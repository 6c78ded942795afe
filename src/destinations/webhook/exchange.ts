import type { Dispatcher } from 'undici';
import type { Delivery } from '../../api/delivery.js';
import { deadline } from '../attempt.js';

/** The status decides; the rest of a reply is only for the history, and gets this many bytes and milliseconds. */
const MOST_BYTES = 16_384;
const BODY_PATIENCE = 1000;
/** What an interim (1xx) reply counts for, so that these too are bounded. */
const INTERIM_BYTES = 1024;

/** The start of a reply. */
export interface Answer {
  status: number;
  retryAfter: string | undefined;
  text: string;
}

/** Why there was no reply, and whether the request had begun to leave. */
export interface NoAnswer {
  error: Error;
  connected: boolean;
}

/** Makes one request, within one deadline. Unlike `request`, `dispatch` lets a caller leave while still connecting. */
export function exchange(
  dispatcher: Dispatcher,
  request: Dispatcher.DispatchOptions,
  timeout: number,
  delivery: Delivery,
): Promise<Answer | NoAnswer> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let size = 0;
    let status: number | undefined;
    let retryAfter: string | undefined;
    let controller: Dispatcher.DispatchController | undefined;
    let patience: NodeJS.Timeout | undefined;
    let stopped: Error | undefined;
    let finished = false;

    const finish = (error?: Error): void => {
      finished = true;
      callOff();
      clearTimeout(patience);
      const text = Buffer.concat(chunks).toString('utf8', 0, MOST_BYTES);
      resolve(status ? { status, retryAfter, text } : { error: error!, connected: controller !== undefined });
    };
    const stop = (reason: Error): void => {
      stopped = reason;
      finish(reason);
      controller?.abort(reason);
    };
    const count = (bytes: number): void => {
      size += bytes;
      if (size > MOST_BYTES) stop(new Error('The reply is too long'));
    };
    const callOff = deadline(timeout, delivery, stop);

    dispatcher.dispatch(request, {
      onRequestStart(started) {
        controller = started;
        if (stopped) started.abort(stopped);
      },
      onResponseStart(_, code, headers) {
        if (code < 200) return count(INTERIM_BYTES);
        status = code;
        retryAfter = headers['retry-after']?.toString();
        // Most replies come whole, and need no timer.
        queueMicrotask(() => {
          if (!finished) patience = setTimeout(() => stop(new Error('The reply is too slow')), BODY_PATIENCE);
        });
      },
      onResponseData(_, chunk) {
        chunks.push(chunk);
        count(chunk.length);
      },
      onResponseEnd: () => finish(),
      onResponseError: (_, error) => finish(error),
    });
  });
}
