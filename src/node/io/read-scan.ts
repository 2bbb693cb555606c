import { stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { dicomScan, indexImages } from "../../formats/dicom/folder.ts";
import { chooseSeries, type SeriesChoice } from "../../formats/dicom/series.ts";
import { alongAxes, evenPlacement } from "../../formats/raw-layout.ts";
import { checkFinite, readWhole, type Scan } from "../../formats/scan.ts";
import { InputError, UsageError } from "../../volume/errors.ts";
import { flipped } from "../../volume/image.ts";
import { flipsOnto, type Volume } from "../../volume/volume.ts";
import { isUrl } from "../pacs/address.ts";
import { ARRAY_NAME, openArray } from "./arrays.ts";
import { entriesAt, ZIP_NAME } from "./entries.ts";
import { withFile } from "./files.ts";
import { PAGE_NAME } from "./pages.ts";
import { RAW_FORMATS, rawScan } from "./raw-scan.ts";

export interface InputOptions {
  /** The SeriesNumber or SeriesInstanceUID to read, where a folder holds several. */
  series?: string;
  /** Of a DICOM folder, read only these, by their paths within it. */
  files?: string[];
  /** For a file without spacing: millimetres between columns, rows and slices, or one number for all. 1 by default. */
  spacing?: number[];
  /** For TIFF, PNG and .npy: added to each value to give HU, such as -1024 or -32768. */
  offset?: number;
  signal?: AbortSignal;
  /** Told of what had to be assumed. */
  onWarning?: (message: string) => void;
}

type OpenOptions = InputOptions & SeriesChoice;

export const rawFormatOf = (path: string) =>
  (Object.keys(RAW_FORMATS) as (keyof typeof RAW_FORMATS)[]).find((format) => RAW_FORMATS[format].name.test(path));

/** Opens any image file or folder for `work`, and closes it after. */
export async function withScan<T>(path: string, options: OpenOptions, work: (scan: Scan) => Promise<T>): Promise<T> {
  const scan = await withFile(path, () => openByKind(path, options));
  try {
    return await work(await withFile(path, () => withOptions(scan, path, options)));
  } finally {
    await scan.close();
  }
}

/** A whole volume, in memory. */
export function readScan(path: string, options: OpenOptions = {}): Promise<Volume> {
  return withScan(path, options, (scan) => readWhole(scan, path));
}

/** Opens a volume that is laid over another, such as its mask or its truth. One without a place of its own lies wherever that does. */
export function withAligned<T>(
  path: string,
  on: Pick<Scan, "placement" | "isUnplaced">,
  onName: string,
  work: (scan: Scan) => Promise<T>,
): Promise<T> {
  return withScan(path, { anyImage: true }, async (scan) => {
    const { columns, rows, positions } = scan.placement;
    const placement = scan.isUnplaced || on.isUnplaced ? { ...on.placement, columns, rows, positions } : scan.placement;
    const [flipColumns, flipRows, flipSlices] = await withFile(path, () => flipsOnto(placement, on.placement, onName));
    // A compressed file cannot be read backwards.
    const backwards = flipSlices ? (await readWhole(scan, path)).slices.reverse() : undefined;
    const read = async (index: number) => {
      const values = backwards?.[index] ?? (await scan.read(index)).values;
      return { values: flipped({ rows, columns, values }, flipRows, flipColumns) };
    };
    return work({ ...scan, placement: on.placement, read });
  });
}

async function openByKind(path: string, options: OpenOptions): Promise<Scan> {
  if (isUrl(path)) return (await import("../pacs/retrieve.ts")).retrieveScan(path, options);
  const isFolder = (await stat(path)).isDirectory();
  const format = isFolder ? undefined : rawFormatOf(path);
  if (format) return rawScan(path, format);
  if (!isFolder && ARRAY_NAME.test(path)) return arrayScan(path);

  const root = basename(path).toUpperCase() === "DICOMDIR" && !isFolder ? dirname(path) : path;
  const { entries, close } = await entriesAt(root, options.files);
  try {
    const images = await indexImages(entries, options.signal);
    if (images.length > 0) return { ...dicomScan(entries, chooseSeries(images, options)), companions: [root], close };
    if (options.files) throw new InputError("holds no DICOM images among those files");
    if (!isFolder)
      throw new InputError(
        ZIP_NAME.test(path)
          ? "holds no DICOM images"
          : "is no image in DICOM, NIfTI, NRRD, MetaImage, TIFF, PNG or .npy",
      );
    if (entries.some(({ name }) => rawFormatOf(name))) {
      throw new InputError("holds no DICOM images; name one of its volume files");
    }
    if (!entries.some(({ name }) => PAGE_NAME.test(name))) throw new InputError("holds no DICOM, TIFF or PNG images");
    close();
    return await arrayScan(path);
  } catch (error) {
    close();
    throw error;
  }
}

async function arrayScan(path: string): Promise<Scan> {
  const { shape, action, plane, close } = await openArray(path, (shape) =>
    evenPlacement(shape.toReversed(), alongAxes([])),
  );
  const placement = evenPlacement(shape.toReversed(), alongAxes([]));
  return {
    format: "array",
    placement,
    isBare: true,
    isUnplaced: true,
    action,
    read: async (index) => ({ values: await plane(index) }),
    close,
  };
}

function withOptions(scan: Scan, path: string, { spacing, offset = 0, signal, onWarning }: InputOptions): Scan {
  let { placement } = scan;
  if (offset !== 0 && scan.format !== "array") {
    throw new UsageError(`${path}: says itself what its values are; leave out --offset`);
  }
  if (spacing && !scan.isBare) throw new UsageError(`${path}: has a spacing of its own; leave out --spacing`);
  if (spacing) {
    if (![1, 3].includes(spacing.length) || !spacing.every((mm) => mm > 0)) {
      throw new UsageError("--spacing takes one positive number, or three as x,y,z");
    }
    const [x, y = x, z = x] = spacing;
    placement = evenPlacement([placement.columns, placement.rows, placement.positions.length], alongAxes([x, y, z]));
  } else if (scan.isBare) onWarning?.(`${path} gives no spacing, so 1 mm is assumed; set it with --spacing.`);

  const read = (index: number) =>
    withFile(path, async () => {
      signal?.throwIfAborted();
      const slice = await scan.read(index);
      const { values } = slice;
      if (offset !== 0) for (let i = 0; i < values.length; i++) values[i] += offset;
      // DICOM stores whole numbers.
      if (!slice.source) checkFinite(values, index);
      return slice;
    });
  return { ...scan, placement, read };
}
