import { createReadStream } from "node:fs";
import { readFile, realpath, stat } from "node:fs/promises";
import { dirname, join, resolve, sep } from "node:path";
import { pipeline, type Readable } from "node:stream";
import { constants, createUnzip, unzipSync } from "node:zlib";
import { readMetaImageHeader } from "../../formats/metaimage.ts";
import { readNiftiHeader } from "../../formats/nifti.ts";
import { readNrrdHeader } from "../../formats/nrrd.ts";
import { type RawLayout, rescaled } from "../../formats/raw-layout.ts";
import type { Scan } from "../../formats/scan.ts";
import { InputError } from "../../volume/errors.ts";
import { readStart } from "./entries.ts";
import { withFile } from "./files.ts";

const TEXT_HEADER_BYTES = 2 ** 20;
/** Enough compressed bytes to hold any NIfTI header, and too few to inflate to much. */
const NIFTI_PEEK_BYTES = 4096;
/** Bytes that a compressed stream may hold before its voxels, and after them. */
const SLACK = { before: 2 ** 26, after: 4096 };
const MAX_TEXT_BYTES = 2 ** 27;
const CHUNK_BYTES = 2 ** 20;

const zlibFault = (error: unknown) =>
  (error as NodeJS.ErrnoException).code?.startsWith("Z_")
    ? new InputError("its compressed data is cut short or corrupt")
    : error;

export const RAW_FORMATS = {
  NIfTI: { name: /\.nii(\.gz)?$/i, header: niftiLayout },
  NRRD: {
    name: /\.(nrrd|nhdr)$/i,
    header: async (path: string) => readNrrdHeader(await readStart(path, TEXT_HEADER_BYTES)),
  },
  MetaImage: {
    name: /\.mh[ad]$/i,
    header: async (path: string) => readMetaImageHeader(await readStart(path, TEXT_HEADER_BYTES)),
  },
};

/** NIfTI is gzipped whole, header and all. Browsers unzip downloads and keep the name, so the bytes decide. */
async function niftiLayout(path: string): Promise<RawLayout> {
  const start = await readStart(path, NIFTI_PEEK_BYTES);
  if (start[0] !== 0x1f || start[1] !== 0x8b) return readNiftiHeader(start);
  try {
    const layout = readNiftiHeader(unzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }));
    return { ...layout, encoding: "compressed", start: 0, skip: layout.start };
  } catch (error) {
    throw zlibFault(error);
  }
}

/** A file that is a header and then its voxels. */
export async function rawScan(path: string, format: keyof typeof RAW_FORMATS): Promise<Scan> {
  const layout = await RAW_FORMATS[format].header(path);
  const { placement, type, encoding, dataFile, skip = 0 } = layout;
  const file = dataFile === undefined ? path : await beside(path, dataFile);
  const [count, pixels] = [placement.positions.length, placement.columns * placement.rows];
  const sliceBytes = pixels * type.bytes;
  const { size } = await stat(file);
  const start = layout.start === "end" ? Math.max(0, size - count * sliceBytes) : layout.start;
  const needed = start + (encoding === "raw" ? skip + count * sliceBytes : 1);
  if (size < needed) throw new InputError(`is cut short: it has ${size} of ${needed} bytes`);
  if (skip > SLACK.before) throw new InputError(`claims ${skip} bytes before its voxels`);

  const reader = encoding === "raw" ? new ByteReader(file, start + skip) : new ByteReader(file, start, true);
  const text = encoding === "text" ? await readText(file, start + skip, size, count * pixels) : undefined;
  const stored = async (index: number) => {
    if (text) return text.subarray(index * pixels, (index + 1) * pixels);
    const bytes = await reader.read((encoding === "raw" ? 0 : skip) + index * sliceBytes, sliceBytes);
    if (bytes.length < sliceBytes) throw new InputError(`is cut short at slice ${index}`);
    // Reading on to the end also has the checksum checked.
    if (
      encoding === "compressed" &&
      index === count - 1 &&
      (await reader.read(skip + count * sliceBytes, SLACK.after)).length === SLACK.after
    ) {
      throw new InputError("inflates past the size that its header gives");
    }
    return type.decode(bytes);
  };
  return {
    format,
    placement,
    isBare: layout.isBare,
    isUnplaced: layout.isUnplaced,
    action: layout.action,
    companions: [file],
    read: async (index) => ({ values: rescaled(await stored(index), layout) }),
    close: () => reader.close(),
  };
}

/** A header from a stranger must not be able to read any file on the machine into an image. */
async function beside(header: string, name: string): Promise<string> {
  const folder = join(await realpath(dirname(header)), sep);
  const outside = new InputError("names a data file outside its own folder");
  if (!resolve(folder, name).startsWith(folder) || name.includes("\0")) throw outside;
  const file = await withFile("its data file", () => realpath(resolve(folder, name)));
  if (!file.startsWith(folder)) throw outside;
  if (!(await stat(file)).isFile()) throw new InputError("names a data file that is no file");
  return file;
}

async function readText(file: string, start: number, size: number, count: number): Promise<Float64Array> {
  if (size > MAX_TEXT_BYTES) throw new InputError("is text of more than 128 MB; save it as binary");
  const words = (await readFile(file)).toString("latin1", start).match(/[^\s,]+/g) ?? [];
  if (words.length !== count) throw new InputError(`has ${words.length} values, and its header gives ${count}`);
  return Float64Array.from(words, Number);
}

/** A file's bytes from `start` on, inflated if need be. Going back in a compressed file starts it again. */
class ByteReader {
  private stream: Readable | undefined;
  private chunks: AsyncIterator<Buffer> | undefined;
  private held: Buffer = Buffer.alloc(0);
  private position = 0;

  constructor(
    private readonly path: string,
    private readonly start: number,
    private readonly isCompressed = false,
  ) {}

  /** Fewer than `length` bytes at the end of the file. */
  async read(position: number, length: number): Promise<Uint8Array> {
    if (!this.chunks || position < this.position || (position > this.position && !this.isCompressed)) {
      this.restart(position);
    }
    const parts: Buffer[] = [];
    while (this.position < position + length) {
      if (this.held.length === 0) {
        const next = await this.chunks?.next().catch((error) => Promise.reject(zlibFault(error)));
        if (!next || next.done) break;
        this.held = next.value;
      }
      const isWanted = this.position >= position;
      const part = this.held.subarray(0, position + (isWanted ? length : 0) - this.position);
      if (isWanted) parts.push(part);
      this.held = this.held.subarray(part.length);
      this.position += part.length;
    }
    return Buffer.concat(parts);
  }

  close(): void {
    this.stream?.destroy();
  }

  private restart(position: number): void {
    this.close();
    [this.held, this.position] = [Buffer.alloc(0), this.isCompressed ? 0 : position];
    const file = createReadStream(this.path, { start: this.start + this.position, highWaterMark: CHUNK_BYTES });
    // Errors reach the reader through the last stream.
    this.stream = this.isCompressed ? pipeline(file, createUnzip({ chunkSize: CHUNK_BYTES }), () => {}) : file;
    this.chunks = this.stream[Symbol.asyncIterator]();
  }
}
