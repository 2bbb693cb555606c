import { createReadStream, createWriteStream, writeFileSync } from "node:fs";
import { appendFile, mkdir, writeFile } from "node:fs/promises";
import { extname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { describe } from "../../formats/description.ts";
import { SLICE_NAME, seriesWriter } from "../../formats/dicom/writer.ts";
import { metaImageHeader } from "../../formats/metaimage.ts";
import { niftiHeader } from "../../formats/nifti.ts";
import { npyHeader } from "../../formats/npy.ts";
import { nrrdHeader } from "../../formats/nrrd.ts";
import { bytesOf, checkEvenSpacing, narrowed, type StoredType } from "../../formats/raw-layout.ts";
import type { ScanSlice } from "../../formats/scan.ts";
import { tiffHeader } from "../../formats/tiff.ts";
import { UsageError } from "../../volume/errors.ts";
import type { Placement, Volume } from "../../volume/volume.ts";
import { addressOf, isUrl } from "../pacs/address.ts";
import { quickly, withFile } from "./files.ts";
import { checkOutput, type OutputRules, staged } from "./output.ts";

interface FileFormat {
  header(placement: Placement, type: StoredType, description: string): Uint8Array;
  gzip?: "all" | "voxels";
  isBare?: true;
}

const FILE_FORMATS: Record<string, FileFormat> = {
  ".nii": { header: niftiHeader },
  ".nii.gz": { header: niftiHeader, gzip: "all" },
  ".nrrd": { header: nrrdHeader, gzip: "voxels" },
  ".mha": { header: metaImageHeader },
  ".tif": { header: tiffHeader, isBare: true },
  ".tiff": { header: tiffHeader, isBare: true },
  ".npy": {
    header: ({ columns, rows, positions }, type) => npyHeader([positions.length, rows, columns], type),
    isBare: true,
  },
};

const fileFormatOf = (path: string) =>
  Object.entries(FILE_FORMATS).find(([extension]) => path.toLowerCase().endsWith(extension))?.[1];

export const isDicomOutput = (path: string) => isUrl(path) || !fileFormatOf(path);

export async function checkScanOutput(path: string, rules: OutputRules): Promise<void> {
  if (isUrl(path)) return void addressOf(path);
  // Digits after a dot are part of a name, as in a UID or "scan-0.5".
  if (isDicomOutput(path) && /^\.[a-z][a-z\d]*$/i.test(extname(path)) && !/[/\\]$/.test(path)) {
    const known = Object.keys(FILE_FORMATS).join(", ");
    throw new UsageError(`${path}: cannot write ${extname(path)}; use ${known}, or no extension for a DICOM folder`);
  }
  await checkOutput(path, { ...rules, holds: isDicomOutput(path) ? SLICE_NAME : undefined });
}

export type AddSlice = (slice: ScanSlice) => Promise<void>;

export interface ScanOutput {
  /** Its extension picks the format. */
  path: string;
  placement: Placement;
  /** What was done to the scan. */
  action: string;
  /** What it was read from. */
  input?: string;
  signal?: AbortSignal;
}

/** Has `produce` add each slice in turn. The scan appears, in place of what was there, only once that has ended well. */
export async function writeSlices<T>(output: ScanOutput, produce: (add: AddSlice) => Promise<T>): Promise<T> {
  const { path, placement, action, signal } = output;
  const description = describe(action);
  if (isUrl(path))
    return (await import("../pacs/store.ts")).storeSlices({ ...output, url: path, description }, produce);
  const format = fileFormatOf(path);
  if (format && !format.isBare) await withFile(path, () => checkEvenSpacing(placement));
  return staged(path, async (draft) => {
    const { add, finish } = format
      ? fileWriter(draft, format, placement, description, signal)
      : dicomWriter(draft, placement, description);
    const result = await produce((slice) => withFile(path, () => add(slice)));
    await withFile(path, () => finish?.());
    signal?.throwIfAborted();
    return result;
  });
}

export function writeScan(path: string, volume: Volume, action: string, signal?: AbortSignal): Promise<void> {
  return writeSlices({ path, placement: volume, action, signal }, async (add) => {
    for (const values of volume.slices) await add({ values });
  });
}

interface Writer {
  add: AddSlice;
  finish?(): Promise<void>;
}

function dicomWriter(folder: string, placement: Placement, description: string): Writer {
  const fileOf = seriesWriter(placement, description);
  let made: Promise<unknown> | undefined;
  return {
    async add(slice) {
      const [name, bytes] = fileOf(slice);
      // Only once: a draft that was taken away must fail, not start again in the middle.
      made ??= mkdir(folder);
      await made;
      await quickly(() => writeFileSync(join(folder, name), bytes));
    },
  };
}

/** Whether 16 bits will do is known only after the last slice, so the slices wait in a spool, each in the least it needs. */
function fileWriter(
  file: string,
  format: FileFormat,
  placement: Placement,
  description: string,
  signal?: AbortSignal,
): Writer {
  const spool = `${file}.spool`;
  const areWhole: boolean[] = [];
  const pixels = placement.columns * placement.rows;
  return {
    async add({ values }) {
      const stored = narrowed(values);
      areWhole.push(stored !== values);
      await appendFile(spool, bytesOf(stored));
    },
    async finish() {
      const type = areWhole.every(Boolean) ? "int16" : "float32";
      const header = format.header(placement, type, description);
      await writeFile(file, format.gzip === "all" ? "" : header);
      async function* content() {
        if (format.gzip === "all") yield header;
        let start = 0;
        for (const isWhole of areWhole) {
          const length = pixels * (isWhole ? 2 : 4);
          const chunks = await createReadStream(spool, {
            start,
            end: start + length - 1,
            highWaterMark: length,
          }).toArray();
          const bytes = new Uint8Array(Buffer.concat(chunks));
          yield isWhole && type === "float32"
            ? new Uint8Array(new Float32Array(new Int16Array(bytes.buffer)).buffer)
            : bytes;
          start += length;
        }
      }
      const target = createWriteStream(file, { flags: "a", flush: true });
      // Noise hardly compresses, so the fastest level gives nearly the smallest file.
      if (format.gzip) await pipeline(content, createGzip({ level: 1, chunkSize: 2 ** 20 }), target, { signal });
      else await pipeline(content, target, { signal });
    },
  };
}
