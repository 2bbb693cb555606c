import { type Geometry, viewCount } from "../../tomography/geometry.ts";
import { type FlatField, toLineIntegrals } from "../../tomography/line-integrals.ts";
import { InputError, UsageError } from "../../volume/errors.ts";
import { MAX_SLICES } from "../../volume/limits.ts";
import { sharedFloats } from "../pool.ts";
import { type ArrayFile, type CheckShape, HDF5_NAME, hasDataset, openArray, planeCount } from "./arrays.ts";
import { withFile } from "./files.ts";

export interface ProjectionFiles {
  /** Line integrals or, with `flat`, counts: [view, bin] or [view, row, bin], as .npy, TIFF or Data Exchange HDF5. */
  input: string;
  /** Frames without the object. A Data Exchange file's own are used by default. */
  flat?: string;
  /** Frames without the beam. */
  dark?: string;
}

/** Measured line integrals, read as they are needed. */
export class Projections {
  private constructor(
    private readonly path: string,
    private readonly array: ArrayFile,
    private readonly bins: number,
    readonly rows: number,
    private readonly field?: FlatField,
  ) {}

  static async open(files: ProjectionFiles, geometry: Geometry): Promise<Projections> {
    const { input } = files;
    const { bins } = geometry.detector;
    const check: CheckShape = (shape) => {
      const rows = geometry.beam === "cone" ? [geometry.detector.rows] : shape.slice(1, -1);
      const wanted = [viewCount(geometry), ...rows, bins];
      if (`${shape}` !== `${wanted}`) {
        const axes = rows.length > 0 ? "view, row, bin" : "view, bin";
        throw new InputError(
          `has shape [${shape.join(", ")}], but the geometry calls for [${wanted.join(", ")}] (${axes})`,
        );
      }
      if (rows[0] > MAX_SLICES) throw new InputError(`has ${rows} rows, and the limit is ${MAX_SLICES}`);
    };
    const array = await withFile(input, () => openArray(input, check));
    try {
      const rows = array.shape.length === 3 ? array.shape[1] : 1;
      return new Projections(input, array, bins, rows, await flatField(files, rows, bins));
    } catch (error) {
      await array.close();
      throw error;
    }
  }

  /** One view, [row, bin]. */
  view(index: number): Promise<Float32Array> {
    return withFile(this.path, async () => toLineIntegrals(await this.array.plane(index), this.bins, this.field));
  }

  /** The sinograms, [view, bin], of `count` rows. */
  async sinograms(first: number, count: number): Promise<Float32Array[]> {
    const { array, bins } = this;
    if (array.shape.length === 2) return [await this.view(0)];
    const sinograms = Array.from({ length: count }, () => sharedFloats(array.shape[0] * bins));
    for (let index = 0; index < array.shape[0]; index++) {
      const view = await this.view(index);
      for (const [i, sinogram] of sinograms.entries()) {
        sinogram.set(view.subarray((first + i) * bins, (first + i + 1) * bins), index * bins);
      }
    }
    return sinograms;
  }

  async close(): Promise<void> {
    await this.array.close();
  }
}

async function flatField(
  { input, flat, dark }: ProjectionFiles,
  rows: number,
  bins: number,
): Promise<FlatField | undefined> {
  const frames = async (path: string | undefined, dataset: string) => {
    const source = path ?? (HDF5_NAME.test(input) && (await hasDataset(input, dataset)) ? input : undefined);
    return source === undefined ? undefined : withFile(source, () => meanFrame(source, dataset, rows, bins));
  };
  const [open, shut] = [await frames(flat, "data_white"), await frames(dark, "data_dark")];
  if (!open && dark !== undefined) throw new UsageError("--dark needs --flat");
  const field = open && { flat: open, dark: shut ?? new Float32Array(open.length) };
  if (field && field.flat.filter((count, i) => count > field.dark[i]).length < field.flat.length / 2) {
    throw new InputError(`${flat ?? input}: the flat frames are no brighter than the dark ones; are they swapped?`);
  }
  return field;
}

async function meanFrame(path: string, dataset: string, rows: number, bins: number): Promise<Float32Array> {
  const check: CheckShape = (shape) => {
    const [height, width] = shape.slice(-2);
    // For a single row, a 2-D array is a list of frames.
    if (width !== bins || (height !== rows && (rows > 1 || shape.length === 3))) {
      throw new InputError(`has shape [${shape.join(", ")}], but the detector is [${rows}, ${bins}]`);
    }
  };
  const array = await openArray(path, check, dataset);
  try {
    const frames = array.shape.reduce((a, b) => a * b) / (rows * bins);
    const mean = new Float64Array(rows * bins);
    for (let index = 0; index < planeCount(array); index++) {
      const plane = await array.plane(index);
      for (let i = 0; i < plane.length; i++) mean[i % mean.length] += plane[i] / frames;
    }
    return new Float32Array(mean);
  } finally {
    await array.close();
  }
}
