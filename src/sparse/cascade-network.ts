import { z } from "zod";
import { detailOf } from "../networks/detail.ts";
import { smallUnet, widthsSchema } from "../networks/small-unet.ts";
import { abs, clip, softplus, sqrt, tanh } from "../nn/elementwise.ts";
import type { Normalisation } from "../nn/model-file.ts";
import type { Parameters } from "../nn/parameters.ts";
import { concat, split } from "../nn/rearrange.ts";
import { type Tensor, total } from "../nn/tensor.ts";

export const cascadeSchema = z.strictObject({ widths: widthsSchema });
export type CascadeShape = z.infer<typeof cascadeSchema>;

/**
 * The network's input channels: its last estimate and that one's deviation, the estimate made consistent with the
 * views, how sparse those are, and how noisy. The first stage has seen no views, and its sparsity is 0.
 */
export const STAGE_INPUTS = ["consistent", "estimate", "deviation", "sparsity", "noise"] as const;

const LEAST_DEVIATION_HU = 1;

/** One stage, which all share: a better estimate, and how far off each of its pixels may be, both in HU. */
export function cascadeStage(weights: Parameters, inputs: Tensor, shape: CascadeShape, units: Normalisation) {
  const [consistent, estimate, deviation, sparsity, noise] = split(
    inputs,
    STAGE_INPUTS.map(() => 1),
  );
  const anatomy = clip(consistent.minus(units.centerHu).times(1 / units.unitHu), -3, 4);
  const [update, detail] = [consistent.minus(estimate), detailOf(consistent)];
  // Errors run from 2 HU to 200. In units of the deviation, every stage and view count looks much alike.
  const relative = (x: Tensor) => x.over(sqrt(abs(x).plus(deviation).times(deviation)));
  const features = concat([
    anatomy,
    tanh(anatomy.times(5)),
    clip(detail.times(5 / units.unitHu), -8, 8),
    relative(detail),
    relative(update).times(2),
    sqrt(deviation).times(0.25).minus(1),
    sparsity,
    noise,
  ]);
  const [residual, updateShare, detailShare, doubt] = split(
    smallUnet(weights, features, shape.widths, 4),
    [1, 1, 1, 1],
  );
  return {
    output: total([consistent, residual.times(deviation), updateShare.times(update), detailShare.times(detail)]),
    nextDeviation: softplus(doubt).times(deviation).plus(LEAST_DEVIATION_HU),
  };
}
