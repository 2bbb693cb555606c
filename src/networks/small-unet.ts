import { z } from "zod";
import { relu } from "../nn/elementwise.ts";
import { conv, convFolded, dense } from "../nn/layers.ts";
import type { Parameters } from "../nn/parameters.ts";
import { atAnySize, depthToSpace } from "../nn/rearrange.ts";
import type { Tensor } from "../nn/tensor.ts";

/** Channels at each level. The first level is at half the image's size, and each next one at half again. */
export const widthsSchema = z.array(z.int().positive()).min(1);

/** A U-Net made for a CPU: nothing at full size, no normalisation, added skips, and an output that starts at zero. */
export function smallUnet(weights: Parameters, features: Tensor, widths: number[], outputs: number): Tensor {
  const block = (scope: Parameters, x: Tensor) => {
    const hidden = relu(conv(scope.scope("first"), x, x.shape[1], { gain: Math.SQRT2 }));
    return x.plus(conv(scope.scope("second"), hidden, x.shape[1], { gain: 0.3 }));
  };
  const level = (depth: number, finer: Tensor): Tensor => {
    const scope = weights.scope(`level${depth}`);
    const entered = convFolded(scope.scope("down"), finer, widths[depth], depth === 0 ? 3 : 1);
    let x = block(scope.scope("encode"), entered);
    if (depth < widths.length - 1) {
      x = x.plus(depthToSpace(dense(scope.scope("up"), level(depth + 1, x), 4 * widths[depth], 0.5), 2));
    }
    return block(scope.scope("decode"), x);
  };
  return atAnySize(features, 2 ** widths.length, (x) =>
    depthToSpace(conv(weights.scope("output"), level(0, x), 4 * outputs, { gain: 0 }), 2),
  );
}
