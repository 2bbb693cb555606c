import { open, stat } from "node:fs/promises";
import type { Dataset } from "h5wasm/node";
import { readNpyHeader } from "../../formats/npy.ts";
import { InputError } from "../../volume/errors.ts";
import { openPageFolder, openPages, PAGE_NAME } from "./pages.ts";

/** A stack of planes in a file, read one at a time. A 2-D array is a stack of one. */
export interface ArrayFile {
  /** As the file has it, slowest axis first. */
  shape: number[];
  /** What destreak did, if it wrote the file. */
  action?: string;
  plane(index: number): Promise<Float32Array>;
  close(): void | Promise<void>;
}

/** Throws for a shape that is too large. It is asked before anything is allocated. */
export type CheckShape = (shape: number[]) => void;

export const HDF5_NAME = /\.(h5|hdf5?|nxs)$/i;
export const ARRAY_NAME = /\.(npy|tiff?|png)$/i;
/** Deflate, shuffle and Fletcher-32. With any other filter, h5wasm returns wrong values and no error. */
const HDF5_FILTERS = [1, 2, 3];

/** A .npy file, a TIFF or PNG file or a folder of them, or a dataset of a Data Exchange file. */
export async function openArray(path: string, checkSize: CheckShape, dataset = "data"): Promise<ArrayFile> {
  const check: CheckShape = (shape) => {
    if (shape.length < 2 || shape.length > 3 || shape.includes(0)) {
      throw new InputError(`has shape [${shape.join(", ")}]; it needs two or three axes`);
    }
    checkSize(shape);
  };
  if ((await stat(path)).isDirectory()) return openPageFolder(path, check);
  if (PAGE_NAME.test(path)) return openPages(path, check);
  if (HDF5_NAME.test(path)) return openHdf5(path, check, dataset);
  if (ARRAY_NAME.test(path)) return openNpy(path, check);
  throw new InputError("is not an array file; give .npy, TIFF or Data Exchange HDF5");
}

export const planeCount = ({ shape }: ArrayFile) => (shape.length === 3 ? shape[0] : 1);

async function openNpy(path: string, check: CheckShape): Promise<ArrayFile> {
  const file = await open(path);
  try {
    const read = async (position: number, length: number) =>
      (await file.read(new Uint8Array(length), 0, length, position)).buffer;
    const { shape, type, isFortran, offset } = readNpyHeader(await read(0, 1024));
    check(shape);
    const [rows, columns] = shape.slice(-2);
    const bytes = shape.reduce((a, b) => a * b, type.bytes);
    const { size } = await file.stat();
    if (size < offset + bytes) throw new InputError(`is cut short: it has ${size} of ${offset + bytes} bytes`);
    const planeBytes = rows * columns * type.bytes;
    // In Fortran order each plane is spread over the whole file.
    const whole = isFortran ? type.decode(await read(offset, bytes)) : undefined;
    const plane = async (index: number) =>
      whole
        ? new Float32Array(rows * columns).map(
            (_, i) => whole[((i % columns) * rows + Math.floor(i / columns)) * (bytes / planeBytes) + index],
          )
        : new Float32Array(type.decode(await read(offset + index * planeBytes, planeBytes)));
    return { shape, plane, close: () => file.close() };
  } catch (error) {
    await file.close();
    throw error;
  }
}

async function withHdf5(path: string) {
  const h5 = await import("h5wasm/node");
  (await h5.ready).activate_throwing_error_handler();
  try {
    return new h5.File(path, "r");
  } catch {
    throw new InputError("is not an HDF5 file, or is cut short");
  }
}

export async function hasDataset(path: string, name: string): Promise<boolean> {
  const file = await withHdf5(path);
  const found = file.paths().includes(`exchange/${name}`);
  file.close();
  return found;
}

async function openHdf5(path: string, check: CheckShape, name: string): Promise<ArrayFile> {
  if (!(await hasDataset(path, name))) throw new InputError(`has no /exchange/${name}, as a Data Exchange file does`);
  const file = await withHdf5(path);
  const dataset = file.get(`exchange/${name}`) as Dataset;
  const shape = dataset.shape ?? [];
  try {
    check(shape);
    const filter = dataset.filters.find(({ id }) => !HDF5_FILTERS.includes(id));
    if (filter) {
      throw new InputError(`is compressed with filter ${filter.id}; repack it with gzip (h5repack -f GZIP=1)`);
    }
  } catch (error) {
    file.close();
    throw error;
  }
  return {
    shape,
    plane: async (index) =>
      Float32Array.from(dataset.slice(shape.length === 3 ? [[index, index + 1]] : []) as ArrayLike<number>, Number),
    close: () => void file.close(),
  };
}
