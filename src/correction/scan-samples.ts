import type { Slices } from "../formats/scan.ts";
import { blur } from "../tomography/blur.ts";
import { flood } from "../volume/masks.ts";
import { findDeclaredPadding } from "../volume/padding.ts";
import { length } from "../volume/volume.ts";

/** Values from evenly spaced slices, without declared padding. Arrays are sorted in ascending order. */
export interface ScanSamples {
  all: Float32Array;
  /** Without the constant regions at the corners, which are either undeclared padding or clipped air. */
  measured: Float32Array;
  /** `measured` before smoothing. */
  unsmoothed: Float32Array;
  /** The outermost rows and columns. */
  border: Float32Array;
  /** The mean area of a slice that one sample represents. */
  sampleAreaMm2: number;
  isDeclaredHu: boolean;
}

const SAMPLED_SLICE_COUNT = 12;
const SAMPLES_PER_SLICE = 20000;

export async function sampleScan({ placement, read }: Slices, smooth: boolean): Promise<ScanSamples> {
  const { columns, rows, columnStep, rowStep, positions } = placement;
  const [measured, unsmoothed, constant, border]: number[][] = [[], [], [], []];
  const pixelCount = columns * rows;
  const stride = 2 * Math.floor(pixelCount / SAMPLES_PER_SLICE / 2) + 1;
  const step = Math.ceil(positions.length / SAMPLED_SLICE_COUNT);
  let [sliceCount, isDeclaredHu] = [0, true];
  for (let index = step >> 1; index < positions.length; index += step) {
    const slice = await read(index);
    const image = { columns, rows, values: slice.values };
    const padding = findDeclaredPadding(image, slice.padding);
    const isConstant = new Uint8Array(pixelCount);
    for (const corner of [0, columns - 1, pixelCount - columns, pixelCount - 1]) {
      flood(image, [corner], (i) => image.values[i] === image.values[corner], isConstant);
    }
    const values = smooth ? blur(image, Math.max(0.5, columns / 200)) : image.values;
    for (let i = 0; i < pixelCount; i += stride) {
      if (padding[i]) continue;
      (isConstant[i] ? constant : measured).push(values[i]);
      if (smooth && !isConstant[i]) unsmoothed.push(image.values[i]);
    }
    for (let column = 0; column < columns; column++) border.push(values[column], values[pixelCount - 1 - column]);
    for (let start = 0; start < pixelCount; start += columns) border.push(values[start], values[start + columns - 1]);
    sliceCount++;
    isDeclaredHu &&= slice.source?.isDeclaredHu === true;
  }
  const sort = (values: number[]) => new Float32Array(values).sort();
  const sortedMeasured = sort(measured);
  return {
    all: sort(measured.concat(constant)),
    measured: sortedMeasured,
    unsmoothed: smooth ? sort(unsmoothed) : sortedMeasured,
    border: sort(border),
    sampleAreaMm2: (length(columnStep) * length(rowStep) * stride) / sliceCount,
    isDeclaredHu,
  };
}
