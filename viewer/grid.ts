import type { Comparison } from "../src/evaluation/comparison.ts";
import { length, unit } from "../src/volume/volume.ts";

/** Axes are numbered towards the patient's right, front and head, as in NIfTI. A plane has the number of its normal. */
export const PLANES = { axial: 2, coronal: 1, sagittal: 0 };
export type PlaneName = keyof typeof PLANES;

/** The axes that run along a plane's screen, sideways and upwards. */
export const axesIn = (normal: number) => [0, 1, 2].filter((axis) => axis !== normal);

// biome-ignore format: a table
const ORDERS = [[0, 1, 2], [1, 0, 2], [0, 2, 1], [2, 0, 1], [1, 2, 0], [2, 1, 0]];

/** A comparison's voxels by the patient's axes. An oblique scan is shown in its own nearest planes, not resampled. */
export class Grid {
  readonly size: number[];
  readonly spacingMm: number[];
  /** The normal of the planes that the scan was stored in. */
  readonly sliceAxis: number;
  /** For each of the patient's axes: which of column, row and slice runs along it, and whether against it. */
  private readonly stored: { index: number; isReversed: boolean }[];

  constructor(readonly comparison: Comparison) {
    const { columns, rows, slices, steps } = comparison;
    const directions = steps.map(unit).map(([left, back, up]) => [-left, -back, up]);
    const agreement = (order: number[]) =>
      order.reduce((sum, index, axis) => sum + Math.abs(directions[index][axis]), 0);
    const order = ORDERS.reduce((best, other) => (agreement(other) > agreement(best) ? other : best));
    this.stored = order.map((index, axis) => ({ index, isReversed: directions[index][axis] < 0 }));
    this.size = order.map((index) => [columns, rows, slices.length][index]);
    this.spacingMm = order.map((index) => length(steps[index]));
    this.sliceAxis = order.indexOf(2);
  }

  /** Between an index along an axis and the stored one, both ways. */
  storedIndex(axis: number, index: number): number {
    return this.stored[axis].isReversed ? this.size[axis] - 1 - index : index;
  }

  /** One plane of a scan, or of the metal as 0 and 1. The earlier axis runs fastest. */
  plane(layer: number | "metal", normal: number, at: number): Float32Array {
    const { columns, slices } = this.comparison;
    const [across, up] = axesIn(normal);
    const [width, height] = [this.size[across], this.size[up]];
    const stepsOf = (axis: number, indices: number[]) => {
      const [pixelStep, sliceStep] = [
        [1, 0],
        [columns, 0],
        [0, 1],
      ][this.stored[axis].index];
      const stored = indices.map((index) => this.storedIndex(axis, index));
      return {
        pixel: Int32Array.from(stored, (i) => i * pixelStep),
        slice: Int32Array.from(stored, (i) => i * sliceStep),
      };
    };
    const [xs, ys, z] = [
      stepsOf(across, [...Array(width).keys()]),
      stepsOf(up, [...Array(height).keys()]),
      stepsOf(normal, [at]),
    ];
    const sets = layer === "metal" ? slices.map(({ metalPixels }) => new Set(metalPixels)) : [];
    const planes = layer === "metal" ? [] : slices.map(({ planes }) => planes[layer]);
    const values = new Float32Array(width * height);
    for (let y = 0; y < height; y++) {
      const [rowPixel, rowSlice] = [ys.pixel[y] + z.pixel[0], ys.slice[y] + z.slice[0]];
      for (let x = 0; x < width; x++) {
        const pixel = rowPixel + xs.pixel[x];
        const slice = rowSlice + xs.slice[x];
        values[y * width + x] = layer === "metal" ? Number(sets[slice].has(pixel)) : planes[slice][pixel];
      }
    }
    return values;
  }
}
