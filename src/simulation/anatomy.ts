// Turns a real slice into a scene's tissue, varied so that a long training run cannot memorise it.

import { AIR_HU, clamp, type Slice } from "../volume/image.ts";
import type { Random } from "../volume/random.ts";
import { type Grid, paint } from "./shapes.ts";

const BODY_ABOVE_HU = -300;
/** A body with less tissue than this in its cross-section is taken for a head or a neck. */
const HEAD_MM2 = 30000;
/** Up to this ratio of pixel sizes the slice is copied, not interpolated, which keeps its texture. */
const MAX_NATIVE_LOG_RATIO = 0.15;

/** The body's centre and its anterior edge in pixels, and its size. A table or a blanket hardly counts. */
export function measureBody({ rows, columns, values, spacingMm }: Slice) {
  const [rowCounts, columnCounts] = [new Float64Array(rows), new Float64Array(columns)];
  let pixelCount = 0;
  for (let i = 0; i < values.length; i++) {
    if (values[i] <= BODY_ABOVE_HU) continue;
    rowCounts[Math.floor(i / columns)]++;
    columnCounts[i % columns]++;
    pixelCount++;
  }
  const findQuantile = (counts: Float64Array, fraction: number) => {
    let [index, sum] = [0, counts[0]];
    while (sum < fraction * pixelCount) sum += counts[++index];
    return index;
  };
  const [[top, bottom], [left, right]] = [rowCounts, columnCounts].map((counts) => [
    findQuantile(counts, 0.01),
    findQuantile(counts, 0.97),
  ]);
  return {
    center: { row: (top + bottom) / 2, column: findQuantile(columnCounts, 0.5) },
    anteriorRow: top,
    extentMm: 1.15 * Math.max(bottom - top, right - left, 1) * spacingMm,
    isHead: pixelCount * spacingMm ** 2 < HEAD_MM2,
  };
}

export interface AnatomyPlacement {
  /** The slice's pixel that lands in the middle of the grid. */
  center: { row: number; column: number };
  /** The patient's size in the scene over the true one. */
  scale: number;
}

/** The slice on the grid, mirrored at random and, unless it is copied, slightly rotated and stretched. */
export function resampleAnatomy(clean: Slice, grid: Grid, { center, scale }: AnatomyPlacement, random: Random) {
  const zoom = grid.spacingMm / (scale * clean.spacingMm);
  const angle = random.chance(0.9) ? 0.1 * random.normal() : random.uniform(0, 2 * Math.PI);
  const stretch = Math.exp(0.05 * random.normal());
  const isNative = Math.abs(Math.log(zoom)) < MAX_NATIVE_LOG_RATIO && random.chance(0.75);
  const [cos, sin] = isNative ? [1, 0] : [Math.cos(angle), Math.sin(angle)];
  const [stepX, stepY] = isNative ? [1, 1] : [zoom * stretch, zoom / stretch];
  const mirror = random.pick([-1, 1]);
  const [originRow, originColumn] = [center.row, center.column].map((at) => Math.round(at + 4 * random.normal()));
  const { size } = grid;
  const tissue = new Float32Array(size * size);
  for (let row = 0; row < size; row++) {
    for (let column = 0; column < size; column++) {
      const x = mirror * stepX * (column - size / 2);
      const y = stepY * (row - size / 2);
      tissue[row * size + column] = interpolateBicubic(
        clean,
        originRow + x * sin + y * cos,
        originColumn + x * cos - y * sin,
      );
    }
  }
  return tissue;
}

/** Catmull-Rom, which blurs less than linear interpolation. Outside the slice is air. */
function interpolateBicubic({ rows, columns, values }: Slice, y: number, x: number): number {
  const row = Math.floor(y);
  const column = Math.floor(x);
  if (row < 1 || column < 1 || row > rows - 3 || column > columns - 3) return AIR_HU;
  const at = row * columns + column;
  const t = x - column;
  return interpolateCubic(
    interpolateRow(values, at - columns, t),
    interpolateRow(values, at, t),
    interpolateRow(values, at + columns, t),
    interpolateRow(values, at + 2 * columns, t),
    y - row,
  );
}

function interpolateRow(values: Float32Array, at: number, t: number): number {
  return interpolateCubic(values[at - 1], values[at], values[at + 1], values[at + 2], t);
}

function interpolateCubic(a: number, b: number, c: number, d: number, t: number): number {
  return b + 0.5 * t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)));
}

/** Blends an ellipse of `donor` into `tissue` where both are inside the body. */
export function graftTissue(grid: Grid, tissue: Float32Array, donor: Float32Array, random: Random): void {
  const fieldMm = grid.size * grid.spacingMm;
  const [x, y] = [0, 1].map(() => random.uniform(-0.25, 0.25) * fieldMm);
  const [halfLength, halfWidth] = [0, 1].map(() => random.uniform(0.06, 0.2) * fieldMm);
  const weights = new Float32Array(tissue.length);
  // Nested outlines make a soft edge.
  for (const weight of [1 / 3, 2 / 3, 1]) {
    const insetMm = 4 * weight * grid.spacingMm;
    paint(grid, weights, { x, y, halfLength: halfLength - insetMm, halfWidth: halfWidth - insetMm }, weight, 1);
  }
  for (let i = 0; i < tissue.length; i++) {
    if (tissue[i] > BODY_ABOVE_HU && donor[i] > BODY_ABOVE_HU) tissue[i] += weights[i] * (donor[i] - tissue[i]);
  }
}

/** Maps values in place along a piecewise linear curve of (from, to) knots, constant outside them. */
export function remapIntensity(values: Float32Array, knots: [from: number, to: number][]): void {
  const [lowest, highest] = [knots[0][0], knots[knots.length - 1][0]];
  for (let i = 0; i < values.length; i++) {
    const value = clamp(values[i], lowest, highest);
    let index = 1;
    while (value > knots[index][0]) index++;
    const start = knots[index - 1];
    const end = knots[index];
    values[i] = start[1] + ((value - start[0]) / (end[0] - start[0])) * (end[1] - start[1]);
  }
}
