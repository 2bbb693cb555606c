import { blur } from "../tomography/blur.ts";
import { type Image, mapValues, withValues } from "../volume/image.ts";

const SIGMA = 1.5;
const RADIUS = 5;
export const SSIM_WINDOW = 2 * RADIUS + 1;

/** Structural similarity (Wang et al., 2004) in an 11 x 11 Gaussian window, averaged where the window fits. */
export function ssim(a: Image, b: Image, range: number): number {
  const { columns, rows } = a;
  const local = (value: (x: number, y: number) => number) =>
    blur(
      withValues(
        a,
        mapValues(a.values, (x, i) => value(x, b.values[i])),
      ),
      SIGMA,
    );
  const [meanA, meanB] = [local((x) => x), local((_, y) => y)];
  const squares = local((x, y) => x * x + y * y);
  const products = local((x, y) => x * y);
  const [c1, c2] = [(0.01 * range) ** 2, (0.03 * range) ** 2];
  let [sum, count] = [0, 0];
  for (let row = RADIUS; row < rows - RADIUS; row++) {
    for (let i = row * columns + RADIUS; i < (row + 1) * columns - RADIUS; i++, count++) {
      const [product, square] = [meanA[i] * meanB[i], meanA[i] ** 2 + meanB[i] ** 2];
      sum += ((2 * product + c1) * (2 * (products[i] - product) + c2)) / ((square + c1) * (squares[i] - square + c2));
    }
  }
  return sum / count;
}
