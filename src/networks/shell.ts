import { z } from "zod";
import { relu } from "../nn/elementwise.ts";
import { conv, dense, instanceNorm } from "../nn/layers.ts";
import type { Parameters } from "../nn/parameters.ts";
import { atAnySize, depthToSpace, spaceToDepth } from "../nn/rearrange.ts";
import type { Tensor } from "../nn/tensor.ts";
import { detailGainSchema, withDetail } from "./detail.ts";

/** What fits a paper's network to a short run on a CPU. Networks that are compared get the same. */
export const shellSchema = z.strictObject({
  normalise: z.boolean(),
  /** Whether the output is added to the input. */
  residual: z.boolean(),
  /** Blocks of this many pixels a side enter as channels. The papers have 1. */
  fold: z.int().positive(),
  detailGain: detailGainSchema,
});
export type Shell = z.infer<typeof shellSchema>;

export function entering(image: Tensor, { detailGain, fold }: Shell): Tensor {
  return spaceToDepth(withDetail(image, detailGain), fold);
}

/** From a network's last features to an image; in a residual network, to a change that starts at zero. */
export function leaving(weights: Parameters, features: Tensor, { fold, residual }: Shell): Tensor {
  return depthToSpace(dense(weights.scope("output"), features, fold * fold, residual ? 0 : 1), fold);
}

/** A network from image to image, of any size. Its `body` halves the sides `halvings` times. */
export function inShell(
  weights: Parameters,
  image: Tensor,
  shell: Shell,
  halvings: number,
  body: (x: Tensor) => Tensor,
) {
  const output = atAnySize(image, shell.fold * 2 ** halvings, (x) => leaving(weights, body(entering(x, shell)), shell));
  return shell.residual ? image.plus(output) : output;
}

/** A convolution, ReLU, and normalisation if the shell has it. */
export function unit(weights: Parameters, x: Tensor, channels: number, { normalise }: Shell, size = 3): Tensor {
  const active = relu(conv(weights, x, channels, { size, gain: normalise ? 1 : Math.SQRT2 }));
  return normalise ? instanceNorm(weights, active) : active;
}

export function twoUnits(weights: Parameters, x: Tensor, channels: number, shell: Shell): Tensor {
  return unit(weights.scope("second"), unit(weights.scope("first"), x, channels, shell), channels, shell);
}
