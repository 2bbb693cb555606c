import { InputError } from "./errors.ts";

export const MAX_SIDE = 4096;
export const MAX_SLICES = 10000;
/** For the work that holds a volume whole, as 32-bit floats. */
const MAX_VOXELS_IN_MEMORY = 2 ** 30;

/** Call this on a header's claim, before allocating anything for it. */
export function checkVolumeSize(columns: number, rows: number, slices: number): void {
  const size = `${columns} x ${rows} x ${slices} voxels`;
  if (![columns, rows, slices].every((count) => Number.isInteger(count) && count >= 1)) {
    throw new InputError(`claims ${size}, which is no image`);
  }
  if (Math.max(columns, rows) > MAX_SIDE || slices > MAX_SLICES) {
    throw new InputError(`has ${size}; the limits are ${MAX_SIDE} a side and ${MAX_SLICES} slices`);
  }
}

export function checkFitsInMemory(columns: number, rows: number, slices: number): void {
  if (columns * rows * slices > MAX_VOXELS_IN_MEMORY) {
    throw new InputError(`has ${columns} x ${rows} x ${slices} voxels, and this work holds at most 2^30 in memory`);
  }
}
