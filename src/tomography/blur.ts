import { clamp, cut, type Image } from "../volume/image.ts";
import { scaled, sum } from "../volume/vectors.ts";
import { Workspace } from "./workspace.ts";

/** The kernel may run this many values past its end. */
const OVERRUN = 16;

/** Gaussian smoothing, cut off at 3.5 sigma. Edge pixels are repeated. */
export function blur({ columns, rows, values }: Image, sigma: number, verticalSigma = sigma): Float32Array {
  const [horizontal, vertical] = [sigma, verticalSigma].map(createGaussianTaps);
  const [radius, verticalRadius] = [horizontal.length >> 1, vertical.length >> 1];
  const [width, height] = [columns + 2 * radius, rows + 2 * verticalRadius];
  const workspace = new Workspace();
  const [rowTaps, columnTaps] = [horizontal, vertical].map((taps) => [workspace.put(taps), taps.length]);
  const [image, halfway] = [0, 1].map(() => workspace.allocate(width * height + 2 * radius + OVERRUN));
  const padded = workspace.floats(image, width * height);
  for (let row = 0; row < height; row++) {
    const start = clamp(row - verticalRadius, 0, rows - 1) * columns;
    const line = padded.subarray(row * width, (row + 1) * width);
    line.fill(values[start], 0, radius).fill(values[start + columns - 1], radius + columns);
    line.set(values.subarray(start, start + columns), radius);
  }
  workspace.kernels.weighNeighbours(halfway, image, width * height, 1, ...rowTaps);
  workspace.kernels.weighNeighbours(image, halfway, width * rows, width, ...columnTaps);
  return cut({ rows, columns: width, values: padded }, 0, 0, rows, columns, 0).values;
}

function createGaussianTaps(sigma: number): Float32Array {
  const radius = Math.round(3.5 * sigma);
  if (radius === 0) return Float32Array.of(1);
  const bell = Float32Array.from({ length: 2 * radius + 1 }, (_, i) => Math.exp(-0.5 * ((i - radius) / sigma) ** 2));
  return scaled(bell, 1 / sum(bell));
}
