import { InputError, naming } from "../volume/errors.ts";
import { checkFitsInMemory } from "../volume/limits.ts";
import type { PaddingRange } from "../volume/padding.ts";
import type { Placement, Volume } from "../volume/volume.ts";
import type { Frame } from "./dicom/frame.ts";

export interface ScanSlice {
  values: Float32Array;
  padding?: PaddingRange;
  /** Where it came from, if that was DICOM. */
  source?: Frame;
}

/** A volume in files. Slices are read one at a time, and fastest in order. */
export interface Scan {
  format: "DICOM" | "NIfTI" | "NRRD" | "MetaImage" | "array";
  placement: Placement;
  /** True if the file gives no spacing, so that 1 mm stands in. */
  isBare?: boolean;
  /** True if the file does not say which way its axes point. */
  isUnplaced?: boolean;
  /** What destreak did, if it wrote the file. */
  action?: string;
  /** Other files that it reads. */
  companions?: string[];
  dicom?: { modality: string; transferSyntaxes: string[]; patient: string };
  read(index: number): Promise<ScanSlice>;
  close(): void | Promise<void>;
}

export type Slices = Pick<Scan, "placement" | "read">;

export async function readWhole({ placement, read }: Slices, path: string): Promise<Volume> {
  await naming(path, () => checkFitsInMemory(placement.columns, placement.rows, placement.positions.length));
  const volume: Volume = { ...placement, slices: [] };
  for (const index of placement.positions.keys()) {
    const { values, padding } = await read(index);
    volume.slices.push(values);
    volume.padding ??= padding;
  }
  return volume;
}

export function slicesOf(volume: Volume): Slices {
  return { placement: volume, read: async (i) => ({ values: volume.slices[i], padding: volume.padding }) };
}

export function checkFinite(values: Float32Array, index: number): void {
  for (let i = 0; i < values.length; i++) {
    if (!Number.isFinite(values[i])) throw new InputError(`slice ${index} holds ${values[i]}, which is no image value`);
  }
}
