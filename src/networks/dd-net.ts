import { z } from "zod";
import type { Parameters } from "../nn/parameters.ts";
import { concat, maxPool, repeatPixels } from "../nn/rearrange.ts";
import type { Tensor } from "../nn/tensor.ts";
import { inShell, shellSchema, unit } from "./shell.ts";

const count = z.int().positive();

export const ddNetSchema = shellSchema.extend({
  /** What each dense layer adds, and what each level passes on. */
  growth: count,
  /** Of a dense layer's 1 x 1 convolution. */
  bottleneck: count,
  kernel: count,
  levels: count,
});
export type DdNetShape = z.infer<typeof ddNetSchema>;

const DENSE_LAYERS = 4;

/** DD-Net (Zhang et al., 2018): dense blocks on the way down, and skips on the way up. */
export function ddNet(weights: Parameters, image: Tensor, shape: DdNetShape): Tensor {
  const { growth, bottleneck, kernel, levels } = shape;
  const denseBlock = (scope: Parameters, x: Tensor) => {
    let features = x;
    for (let layer = 0; layer < DENSE_LAYERS; layer++) {
      const squeezed = unit(scope.scope(`squeeze${layer}`), features, bottleneck, shape, 1);
      features = concat([features, unit(scope.scope(`grow${layer}`), squeezed, growth, shape, kernel)]);
    }
    return unit(scope.scope("transition"), features, growth, shape, 1);
  };
  const level = (depth: number, skip: Tensor): Tensor => {
    if (depth === levels) return skip;
    const scope = weights.scope(`level${depth}`);
    const below = repeatPixels(level(depth + 1, denseBlock(scope, maxPool(skip))));
    const merged = unit(scope.scope("merge"), concat([skip, below]), 2 * growth, shape, kernel);
    return unit(scope.scope("reduce"), merged, growth, shape, 1);
  };
  return inShell(weights, image, shape, levels, (x) =>
    level(0, unit(weights.scope("input"), x, growth, shape, kernel + 2)),
  );
}
