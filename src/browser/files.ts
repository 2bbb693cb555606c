import { Zip, ZipPassThrough } from "fflate";
import type { JobOptions } from "../correction/in-order.ts";
import { describe } from "../formats/description.ts";
import { codecFiles } from "../formats/dicom/codecs.ts";
import { dicomScan, type Entry, indexImages, PEEK_BYTES } from "../formats/dicom/folder.ts";
import { bySeries, chooseSeries } from "../formats/dicom/series.ts";
import { seriesWriter } from "../formats/dicom/writer.ts";
import { niftiHeader, readNiftiHeader } from "../formats/nifti.ts";
import { bytesOf, checkEvenSpacing, narrowed, rescaled } from "../formats/raw-layout.ts";
import type { Scan, Slices } from "../formats/scan.ts";
import { checkFinite, type ScanSlice } from "../formats/scan.ts";
import { InputError, naming } from "../volume/errors.ts";
import type { Volume } from "../volume/volume.ts";

/** A scan in memory. One that was read from DICOM remembers each slice's file, whose elements its result keeps. */
export interface BrowserVolume extends Volume {
  sources?: ScanSlice["source"][];
  /** What was done to it. */
  action?: string;
}

export interface ReadOptions extends JobOptions {
  /** The SeriesInstanceUID or SeriesNumber to read, where there are several. */
  series?: string;
}

const NIFTI_NAME = /\.nii(\.gz)?$/i;
const NIFTI_PEEK_BYTES = 544;
/** A tab has less memory than a process. */
const MAX_VOXELS = 2 ** 28;

const bytesIn = async (blob: Blob) => new Uint8Array(await blob.arrayBuffer());

function entriesOf(files: File[]): Entry[] {
  // Dropped files have no path, and those of different folders may share a name.
  const seen = new Set<string>();
  return files
    .filter(({ name }) => !name.startsWith("."))
    .map((file, i) => {
      const name = seen.has(file.name) ? `${file.name} (file ${i + 1})` : file.name;
      seen.add(name);
      return { name, size: file.size, peek: () => bytesIn(file.slice(0, PEEK_BYTES)), read: () => bytesIn(file) };
    });
}

/** The CT series among some files. */
export async function listSeries(files: File[], signal?: AbortSignal) {
  const images = await indexImages(entriesOf(files), signal);
  return bySeries(images.filter(({ isCtSlice }) => isCtSlice)).map((members) => ({
    uid: members[0].seriesUid,
    number: members[0].seriesNumber,
    files: members.length,
  }));
}

/** Reads the files of a DICOM folder, or one NIfTI file. */
export function readScan(files: File[], options: ReadOptions = {}): Promise<BrowserVolume> {
  return naming(files.length === 1 ? files[0].name : "", async () => {
    const isNifti = files.length === 1 && NIFTI_NAME.test(files[0].name);
    const { placement, action, read } = await (isNifti ? niftiSlices(files[0]) : dicomSlices(files, options));
    const total = placement.positions.length;
    if (placement.columns * placement.rows * total > MAX_VOXELS) {
      throw new InputError("has more than the 2^28 voxels that a page can clean; use the command line");
    }
    const slices: ScanSlice[] = [];
    for (let done = 0; done < total; done++) {
      options.signal?.throwIfAborted();
      options.onProgress?.({ done, total });
      slices.push(await read(done));
      checkFinite(slices[done].values, done);
    }
    const [values, sources] = [slices.map(({ values }) => values), slices.map(({ source }) => source)];
    return { ...placement, action, slices: values, padding: slices[0].padding, sources: isNifti ? undefined : sources };
  });
}

async function dicomSlices(files: File[], { series, signal }: ReadOptions): Promise<Slices & Pick<Scan, "action">> {
  codecFiles.webAssemblyModulePathOrUrl = new URL("./dcmjs-native-codecs.wasm", import.meta.url).href;
  const entries = entriesOf(files);
  const images = await indexImages(entries, signal);
  if (images.length === 0) throw new InputError("no DICOM images found; choose a DICOM folder, or one NIfTI file");
  return dicomScan(entries, chooseSeries(images, { series }));
}

/** Its slices must be read in order. */
async function niftiSlices(file: File): Promise<Slices & Pick<Scan, "action">> {
  const [first, second] = await bytesIn(file.slice(0, 2));
  const stream =
    first === 0x1f && second === 0x8b ? file.stream().pipeThrough(new DecompressionStream("gzip")) : file.stream();
  const reader = stream.getReader();
  const next = () =>
    reader.read().catch(() => Promise.reject(new InputError("its compressed data is cut short or corrupt")));
  let [held, position] = [new Uint8Array(), 0];
  const take = async (start: number, length: number, mayEnd = false) => {
    const bytes = new Uint8Array(length);
    for (;;) {
      const part = held.subarray(Math.max(0, start - position), Math.max(0, start + length - position));
      if (part.length > 0) bytes.set(part, Math.max(0, position - start));
      if (position + held.length >= start + length) return bytes;
      const { value } = await next();
      if (!value && mayEnd) return bytes;
      if (!value) throw new InputError("is cut short");
      [held, position] = [value, position + held.length];
    }
  };
  const layout = readNiftiHeader(await take(0, NIFTI_PEEK_BYTES, true));
  const { placement, type, start, action } = layout;
  const length = placement.columns * placement.rows * type.bytes;
  return {
    placement,
    action,
    async read(index) {
      const values = rescaled(type.decode(await take(start + index * length, length)), layout);
      // Reading on to the end has the checksum checked.
      if (index === placement.positions.length - 1) await next();
      return { values };
    },
  };
}

/** A gzipped NIfTI file. */
export async function toNifti(volume: BrowserVolume): Promise<Blob> {
  checkEvenSpacing(volume);
  const words = volume.slices.map(narrowed);
  const areWhole = words.every((slice) => slice instanceof Int16Array);
  const header = niftiHeader(volume, areWhole ? "int16" : "float32", describe(volume.action ?? "convert"));
  const file = new Blob([header, ...(areWhole ? words : volume.slices)].map(bytesOf));
  return new Response(file.stream().pipeThrough(new CompressionStream("gzip"))).blob();
}

/** A zip of a new DICOM series, in its source's study if it had one. */
export async function toDicomZip(volume: BrowserVolume): Promise<Blob> {
  const parts: Blob[] = [];
  const zip = new Zip((_error, bytes) => parts.push(new Blob([bytesOf(bytes)])));
  const fileOf = seriesWriter(volume, describe(volume.action ?? "convert"));
  for (const [i, values] of volume.slices.entries()) {
    const [name, bytes] = fileOf({ values, source: volume.sources?.[i] });
    const entry = new ZipPassThrough(name);
    zip.add(entry);
    entry.push(bytes, true);
    // Lets the page draw.
    if (i % 16 === 15) await new Promise((resume) => setTimeout(resume));
  }
  zip.end();
  return new Blob(parts, { type: "application/zip" });
}
