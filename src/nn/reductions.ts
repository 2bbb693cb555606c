import { isPositive } from "./elementwise.ts";
import { broadcastTo, elementCount, reduction, scalar, type Tensor } from "./tensor.ts";

export const CHANNELS = [1] as const;
export const PIXELS = [2, 3] as const;

/** The mean over `axes`, which stay with size 1; without them, over everything, as a scalar. */
export function mean(x: Tensor, axes?: readonly number[]): Tensor {
  if (!axes) return mean(x.reshape([1, elementCount(x.shape)]), [1]).reshape([]);
  const count = elementCount(axes.map((axis) => x.shape[axis]));
  return reduction("ReduceMean", x, axes, (g) => [broadcastTo(g.times(1 / count), x.shape)]);
}

/** Ties share the gradient. */
export function max(x: Tensor, axes: readonly number[]): Tensor {
  return reduction("ReduceMax", x, axes, (g, y) => {
    const isLargest = scalar(1).minus(isPositive(y.minus(x)));
    return [isLargest.times(g.over(isLargest.sum(axes)))];
  });
}
