import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Files in transit, kept on disk under no name, so that not even a kill leaves a patient's images behind. */
export class Spool {
  private end = 0;

  private constructor(private readonly file: FileHandle) {}

  static async open(): Promise<Spool> {
    const path = join(tmpdir(), `destreak-${randomUUID()}`);
    const file = await open(path, "wx+", 0o600);
    await unlink(path);
    return new Spool(file);
  }

  /** Gives the function that reads them back, or their first `most`. */
  async add(bytes: Uint8Array): Promise<(most?: number) => Promise<Uint8Array>> {
    const [start, { length }] = [this.end, bytes];
    this.end += length;
    for (let done = 0; done < length; )
      done += (await this.file.write(bytes, done, length - done, start + done)).bytesWritten;
    return this.reader(start, length);
  }

  close(): Promise<void> {
    return this.file.close();
  }

  // A closure made in `add` would keep the bytes in memory.
  private reader(start: number, length: number) {
    return async (most = length) =>
      (await this.file.read({ buffer: new Uint8Array(Math.min(most, length)), position: start })).buffer;
  }
}
