import { readFileSync, statSync } from "node:fs";
import { open, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import type { ZipFile } from "yauzl";
import { type Entry, PEEK_BYTES } from "../../formats/dicom/folder.ts";
import { InputError } from "../../volume/errors.ts";
import { filesUnder, quickly, withFile } from "./files.ts";

export const ZIP_NAME = /\.zip$/i;

/** The file at `path`, or all under it, or only its `files`, with zips opened. */
export async function entriesAt(path: string, files?: string[]): Promise<{ entries: Entry[]; close(): void }> {
  const isFolder = (await stat(path)).isDirectory();
  const zips: ZipFile[] = [];
  const close = () => {
    for (const zip of zips) zip.close();
  };
  const entries: Entry[] = [];
  try {
    for (const name of isFolder ? (files ?? (await filesUnder(path))) : [basename(path)]) {
      const file = isFolder ? join(path, name) : path;
      if (!ZIP_NAME.test(name))
        entries.push({
          name,
          size: statSync(file).size,
          peek: () => withFile("", () => readStart(file, PEEK_BYTES)),
          read: () => withFile("", () => quickly(() => readFileSync(file))),
        });
      else
        await withFile(isFolder ? name : "", async () => {
          const zip = await (await import("yauzl")).openPromise(file, { autoClose: false });
          zips.push(zip);
          for await (const entry of zipped(zip, isFolder ? `${name}/` : "")) entries.push(entry);
        });
    }
    return { entries, close };
  } catch (error) {
    close();
    throw error;
  }
}

/** yauzl refuses names that climb out of the zip, and entries that inflate past their stated size. */
async function* zipped(zip: ZipFile, prefix: string): AsyncGenerator<Entry> {
  for await (const entry of zip.eachEntry()) {
    if (/\/$|(^|\/)(\.[^/]|__MACOSX)/.test(entry.fileName)) continue;
    if (entry.isEncrypted()) throw new InputError("is encrypted; unpack it first");
    yield {
      name: prefix + entry.fileName,
      size: entry.uncompressedSize,
      async peek() {
        for await (const chunk of await zip.openReadStreamPromise(entry)) return chunk;
        return new Uint8Array();
      },
      async read() {
        const bytes = await buffer(await zip.openReadStreamPromise(entry));
        if (crc32(bytes) !== entry.crc32) throw new InputError("is corrupt: its checksum in the zip is wrong");
        return bytes;
      },
    };
  }
}

export async function readStart(path: string, length: number): Promise<Uint8Array> {
  const file = await open(path);
  try {
    const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, 0);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}
