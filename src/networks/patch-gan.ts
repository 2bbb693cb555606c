import { z } from "zod";
import { leakyRelu } from "../nn/elementwise.ts";
import { convDown, dense, instanceNorm } from "../nn/layers.ts";
import type { Parameters } from "../nn/parameters.ts";
import type { Tensor } from "../nn/tensor.ts";
import { detailGainSchema, withDetail } from "./detail.ts";

export const patchGanSchema = z.strictObject({
  /** Channels of the convolutions, each of which halves the sides. */
  widths: z.array(z.int().positive()).min(1),
  normalise: z.boolean(),
  detailGain: detailGainSchema,
});
export type PatchGanShape = z.infer<typeof patchGanSchema>;

/** The critic of Fig. 5(b): convolutions, then a fully connected layer that scores each patch, 1 for real. */
export function patchGan(weights: Parameters, image: Tensor, shape: PatchGanShape): Tensor {
  const { widths, normalise, detailGain } = shape;
  let features = withDetail(image, detailGain);
  for (const [depth, channels] of widths.entries()) {
    const scope = weights.scope(`layer${depth}`);
    features = convDown(scope, features, channels);
    features = leakyRelu(normalise && depth > 0 ? instanceNorm(scope, features) : features);
  }
  return dense(weights.scope("score"), features, 1);
}
