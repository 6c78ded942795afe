import { type FileHandle, mkdtemp, open, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { LIMITS } from '../../http/limits.js';
import { Failure, MISUSED } from '../failure.js';

/** A line that is not blank. */
export interface Line {
  /** From 1. */
  number: number;
  text: string;
}

const CHUNK = 262_144;
const NEWLINE = 10;
const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A pipe can be read only once, so it is copied to a file that has no name and goes with the process. */
async function spool(input: AsyncIterable<Buffer>): Promise<FileHandle> {
  const folder = await mkdtemp(join(tmpdir(), 'postrider-'));
  const handle = await open(join(folder, 'input'), 'wx+', 0o600);
  await rm(folder, { recursive: true });
  await writeFile(handle, input);
  return handle;
}

/** A file of lines that can be read again and again, in bounded memory. */
export class Source {
  readonly name: string;
  /** As it was when it was opened, so that what is appended later is not published unchecked. */
  readonly size: number;
  readonly #handle: FileHandle;

  /** `-` is standard input. */
  static async open(file: string): Promise<Source> {
    const name = file === '-' ? 'standard input' : file;
    try {
      let handle = await (file === '-' ? spool(process.stdin) : open(file));
      if (!(await handle.stat()).isFile()) handle = await spool(handle.createReadStream());
      return new Source(name, handle, (await handle.stat()).size);
    } catch (error) {
      throw new Failure(`Cannot read ${name}: ${(error as Error).message}`, MISUSED);
    }
  }

  private constructor(name: string, handle: FileHandle, size: number) {
    this.name = name;
    this.size = size;
    this.#handle = handle;
  }

  /** The lines from number `first` on, some at a time. `onProgress` hears how many bytes have been dealt with. */
  async *read(first: number, onProgress: (bytes: number) => void): AsyncGenerator<Line[]> {
    let rest = Buffer.alloc(0);
    let number = 0;
    for (let position = 0; position < this.size; onProgress(position)) {
      const length = Math.min(CHUNK, this.size - position);
      const { buffer, bytesRead } = await this.#handle.read(Buffer.allocUnsafe(length), 0, length, position);
      if (bytesRead === 0) throw new Failure(`${this.name} became shorter while it was being read.`);
      position += bytesRead;
      rest = Buffer.concat([rest, buffer.subarray(0, bytesRead), Buffer.from(position === this.size ? '\n' : '')]);
      const lines: Line[] = [];
      let start = 0;
      for (let end = rest.indexOf(NEWLINE); end !== -1; start = end + 1, end = rest.indexOf(NEWLINE, start)) {
        const text = ++number < first ? '' : this.#decode(rest.subarray(start, end), number).trim();
        if (text !== '') lines.push({ number, text });
      }
      rest = rest.subarray(start);
      if (lines.length > 0) yield lines;
      if (rest.length > LIMITS.body)
        throw this.refusal(number + 1, 'The line is too long. Put each message on a line of its own.');
    }
  }

  refusal(line: number, reason: string): Failure {
    return new Failure(`${this.name}, line ${line}: ${reason}`, MISUSED);
  }

  close(): Promise<void> {
    return this.#handle.close();
  }

  #decode(bytes: Buffer, line: number): string {
    try {
      return utf8.decode(bytes);
    } catch {
      throw this.refusal(line, 'This is not UTF-8 text. Save the file as UTF-8.');
    }
  }
}
