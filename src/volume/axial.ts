import { InputError } from "./errors.ts";
import { cross, length, moved, type Placement, unit, type Volume } from "./volume.ts";

const SMALLEST_SIDE = 16;

/** Which of columns, rows and slices is cut by the most nearly axial planes. */
function uprightAxis({ columnStep, rowStep, sliceStep }: Placement): number {
  const normals = [cross(rowStep, sliceStep), cross(sliceStep, columnStep), cross(columnStep, rowStep)];
  const uprightness = normals.map((normal) => Math.abs(unit(normal)[2]));
  return uprightness.lastIndexOf(Math.max(...uprightness));
}

export const isAxial = (placement: Placement) => uprightAxis(placement) === 2;

/**
 * Streaks lie in the plane that the tube turns in, so a coronal or sagittal stack is corrected across its slices.
 * Gives the same voxels as an axial stack, and the way back.
 */
export function inAxialPlanes(volume: Volume): { axial: Volume; restore(slices: Float32Array[]): Float32Array[] } {
  const steps = [volume.columnStep, volume.rowStep, volume.sliceStep];
  const across = uprightAxis(volume);
  if (volume.slices.length < SMALLEST_SIDE || length(volume.sliceStep) > 8 * length(steps[1 - across])) {
    throw new InputError("its slices are not axial, and too few or too thick to make axial ones; use the axial series");
  }

  // Swapping the upright axis with the slice axis undoes itself.
  const swap = (slices: Float32Array[], columns: number, rows: number) =>
    Array.from({ length: across === 0 ? columns : rows }, (_, plane) => {
      const values = new Float32Array(slices.length * (across === 0 ? rows : columns));
      for (const [k, slice] of slices.entries()) {
        if (across === 1) values.set(slice.subarray(plane * columns, (plane + 1) * columns), k * columns);
        else for (let row = 0; row < rows; row++) values[row * slices.length + k] = slice[row * columns + plane];
      }
      return values;
    });
  const slices = swap(volume.slices, volume.columns, volume.rows);
  const [columns, rows] = [volume.columns, volume.rows].with(across, volume.slices.length);
  const [columnStep, rowStep] = steps.with(across, volume.sliceStep);
  const positions = slices.map((_, i) => moved(volume.positions[0], steps[across], i));
  return {
    axial: { ...volume, columns, rows, slices, columnStep, rowStep, sliceStep: steps[across], positions },
    restore: (corrected) => swap(corrected, columns, rows),
  };
}
