import { InputError } from "../volume/errors.ts";
import { checkVolumeSize } from "../volume/limits.ts";
import { cross, dot, length, moved, type Placement, type Vector } from "../volume/volume.ts";
import type { NumberType } from "./numbers.ts";

/** What the header of a NIfTI, NRRD or MetaImage file says: where the voxels lie, and how they are stored. */
export interface RawLayout {
  placement: Placement;
  type: NumberType;
  /** The voxels' own file, by its name beside the header. */
  dataFile?: string;
  /** Where the stored data starts in its file; `end` if it is the file's last bytes. */
  start: number | "end";
  encoding: "raw" | "compressed" | "text";
  /** Bytes before the voxels, once inflated. */
  skip?: number;
  rescale?: [slope: number, intercept: number];
  /** True if the file gives no spacing. */
  isBare?: boolean;
  /** True if it does not say which way its axes point. */
  isUnplaced?: boolean;
  /** What destreak did, if it wrote the file. */
  action?: string;
}

/** How a volume is written: as 16-bit integers where that loses nothing, and as floats otherwise. */
export type StoredType = "int16" | "float32";

export function rescaled(stored: ArrayLike<number>, { rescale: [slope, intercept] = [1, 0] }: RawLayout): Float32Array {
  const values = new Float32Array(stored);
  if (slope !== 1 || intercept !== 0) for (let i = 0; i < values.length; i++) values[i] = stored[i] * slope + intercept;
  return values;
}

/** The values as 16-bit integers where that loses nothing. */
export function narrowed(values: Float32Array): Int16Array | Float32Array {
  const words = new Int16Array(values);
  for (let i = 0; i < values.length; i++) if (words[i] !== values[i]) return values;
  return words;
}

export function bytesOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array<ArrayBuffer> {
  return new Uint8Array(buffer as ArrayBuffer, byteOffset, byteLength);
}

/** Evenly spaced slices. Steps that a 2-D image lacks are made up. */
export function evenPlacement(sizes: number[], steps: Vector[], origin: Vector = [0, 0, 0]): Placement {
  if (sizes.length < 2 || sizes.slice(3).some((size) => size !== 1)) {
    throw new InputError(`has ${sizes.length} dimensions; give one image or one 3-D volume`);
  }
  const [columns, rows, count = 1] = sizes;
  checkVolumeSize(columns, rows, count);
  const [columnStep, rowStep, third] = steps;
  if (!columnStep || !rowStep) throw new InputError("does not say where its voxels lie");
  const sliceStep: Vector = count === 1 && !(third && length(third) > 0) ? [0, 0, 1] : third;
  const voxelMm3 = sliceStep && Math.abs(dot(cross(columnStep, rowStep), sliceStep));
  if (!(voxelMm3 > 0 && Number.isFinite(voxelMm3 + length(origin)))) {
    throw new InputError("its voxels have no size or no place");
  }
  return {
    columns,
    rows,
    columnStep,
    rowStep,
    sliceStep,
    positions: Array.from({ length: count }, (_, i) => moved(origin, sliceStep, i)),
  };
}

export function alongAxes([x = 1, y = 1, z = 1]: readonly number[]): Vector[] {
  return [
    [x, 0, 0],
    [0, y, 0],
    [0, 0, z],
  ];
}

/** These formats have one slice step. */
export function checkEvenSpacing({ positions, sliceStep }: Placement): void {
  const offMm = Math.max(...positions.map((at, i) => length(moved(moved(positions[0], sliceStep, i), at, -1))));
  if (offMm > Math.min(0.1, 0.05 * length(sliceStep))) {
    throw new InputError(
      `its slices are unevenly spaced or some are missing, and one would move ${offMm.toFixed(1)} mm; only DICOM can hold that`,
    );
  }
}

/** The lines of a text header, each with where the next one starts. */
export function* headerLines(bytes: Uint8Array): Generator<[line: string, end: number]> {
  for (let start = 0; start < bytes.length; ) {
    const end = bytes.indexOf(10, start) + 1 || bytes.length;
    yield [new TextDecoder().decode(bytes.subarray(start, end)).trim(), end];
    start = end;
  }
}

/** The numbers of a header's field. A word that is none is an error, not a zero. */
export function numbersIn(field: string, text: string): number[] {
  const numbers = (text.match(/[^\s(),]+/g) ?? []).map(Number);
  if (numbers.length === 0 || !numbers.every(Number.isFinite)) throw new InputError(`has no valid "${field}"`);
  return numbers;
}

/** A list of numbers as vectors of `dimensions` each, filled up to three. */
export function vectorsOf(numbers: number[], dimensions: number): Vector[] {
  if (!(dimensions >= 2) || numbers.length % dimensions !== 0) {
    throw new InputError("its directions or its origin do not fit its dimensions");
  }
  return Array.from({ length: numbers.length / dimensions }, (_, i) => {
    const [x, y, z = 0] = numbers.slice(i * dimensions, (i + 1) * dimensions);
    return [x, y, z];
  });
}
