import { z } from "zod";
import { relu, sigmoid } from "../nn/elementwise.ts";
import { conv, convUp, dense } from "../nn/layers.ts";
import type { Parameters } from "../nn/parameters.ts";
import { averagePool, concat } from "../nn/rearrange.ts";
import { CHANNELS, max, mean, PIXELS } from "../nn/reductions.ts";
import type { Tensor } from "../nn/tensor.ts";
import { inShell, shellSchema, twoUnits } from "./shell.ts";

export const attentionUnetSchema = shellSchema.extend({
  /** Channels at each level, finest first. */
  widths: z.array(z.int().positive()).min(1),
  /** CBAM on the skips. */
  attention: z.boolean(),
});
export type AttentionUnetShape = z.infer<typeof attentionUnetSchema>;

const REDUCTION = 8;

export function sideMultiple({ widths, fold }: AttentionUnetShape): number {
  return fold * 2 ** (widths.length - 1);
}

/** The generator of Fig. 5(a): a U-Net whose skips pass through CBAM. */
export function attentionUnet(weights: Parameters, image: Tensor, shape: AttentionUnetShape): Tensor {
  const { widths, attention } = shape;
  const level = (depth: number, x: Tensor): Tensor => {
    const scope = weights.scope(`level${depth}`);
    const encoded = twoUnits(scope.scope("encode"), x, widths[depth], shape);
    if (depth === widths.length - 1) return encoded;
    const below = convUp(scope.scope("up"), level(depth + 1, averagePool(encoded)), widths[depth]);
    const skip = attention ? cbam(scope.scope("attention"), encoded) : encoded;
    return twoUnits(scope.scope("decode"), concat([skip, below]), widths[depth], shape);
  };

  return inShell(weights, image, shape, widths.length - 1, (x) => level(0, x));
}

/** Fig. 4: attention to channels (what), then to pixels (where). */
function cbam(weights: Parameters, x: Tensor): Tensor {
  const channels = x.shape[1];
  const perceptron = (pooled: Tensor) => {
    const hidden = relu(dense(weights.scope("reduce"), pooled, Math.ceil(channels / REDUCTION)));
    return dense(weights.scope("expand"), hidden, channels);
  };
  const what = x.times(sigmoid(perceptron(mean(x, PIXELS)).plus(perceptron(max(x, PIXELS)))));
  const pooled = concat([mean(what, CHANNELS), max(what, CHANNELS)]);
  return what.times(sigmoid(conv(weights.scope("spatial"), pooled, 1, { size: 7 })));
}
