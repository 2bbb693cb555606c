import { InputError } from "./errors.ts";
import type { Slice } from "./image.ts";
import type { PaddingRange } from "./padding.ts";

/** Millimetres in DICOM's patient axes: towards the left, the back and the head. */
export type Vector = readonly [number, number, number];

/** Where a stack of slices lies in the patient. */
export interface Placement {
  columns: number;
  rows: number;
  /** From one column to the next. */
  columnStep: Vector;
  /** From one row to the next. */
  rowStep: Vector;
  /** From one slice to the next, on average; for a single slice, across its thickness. */
  sliceStep: Vector;
  /** The centre of each slice's first pixel. */
  positions: Vector[];
}

export interface Volume extends Placement {
  /** In Hounsfield units; each in rows, column fastest. */
  slices: Float32Array[];
  padding?: PaddingRange;
}

export const length = (a: Vector): number => Math.hypot(...a);
export const dot = (a: Vector, b: Vector): number => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const scaled = (a: Vector, factor: number): Vector => [a[0] * factor, a[1] * factor, a[2] * factor];
export const moved = (a: Vector, b: Vector, times = 1): Vector => [
  a[0] + b[0] * times,
  a[1] + b[1] * times,
  a[2] + b[2] * times,
];
export const unit = (a: Vector): Vector => scaled(a, 1 / length(a));
export const cross = (a: Vector, b: Vector): Vector => [
  a[1] * b[2] - a[2] * b[1],
  a[2] * b[0] - a[0] * b[2],
  a[0] * b[1] - a[1] * b[0],
];

export function sliceOf(volume: Volume, index: number): Slice {
  const { columns, rows, columnStep } = volume;
  return { columns, rows, values: volume.slices[index], spacingMm: length(columnStep) };
}

/** Axial slices, centred on the origin. */
export function volumeOf(slices: Slice[], sliceSpacingMm = 1): Volume {
  const [{ columns, rows, spacingMm }] = slices;
  const corner = [(-(columns - 1) / 2) * spacingMm, (-(rows - 1) / 2) * spacingMm] as const;
  return {
    columns,
    rows,
    slices: slices.map(({ values }) => values),
    columnStep: [spacingMm, 0, 0],
    rowStep: [0, spacingMm, 0],
    sliceStep: [0, 0, sliceSpacingMm],
    positions: slices.map((_, i) => [...corner, i * sliceSpacingMm]),
  };
}

/**
 * For columns, rows and slices, whether `other` must be reversed to lie on `volume`, as converters to NIfTI often
 * make it. Throws if it has another size, or if reversing would not put it in the same place.
 */
export function flipsOnto(other: Placement, volume: Placement, volumeName: string): boolean[] {
  const [sizes, expected] = [other, volume].map(({ columns, rows, positions }) => [columns, rows, positions.length]);
  if (`${sizes}` !== `${expected}`) {
    throw new InputError(`has ${sizes.join(" x ")} voxels, but ${volumeName} has ${expected.join(" x ")}`);
  }
  const axes = ["columnStep", "rowStep", "sliceStep"] as const;
  return axes.map((axis, i) => {
    const direction = unit(volume[axis]);
    const agreement = dot(unit(other[axis]), direction);
    if (sizes[i] === 1 || agreement > 0.5) return false;
    const farEnd = moved(other.positions[0], other[axis], sizes[i] - 1);
    if (agreement < -0.5 && Math.abs(dot(moved(farEnd, volume.positions[0], -1), direction)) < length(volume[axis])) {
      return true;
    }
    throw new InputError(`its ${axis.replace("Step", "s")} run another way than those of ${volumeName}; reorient it`);
  });
}
