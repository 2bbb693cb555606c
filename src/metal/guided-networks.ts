import { z } from "zod";
import { withDetail } from "../networks/detail.ts";
import { smallUnet, widthsSchema } from "../networks/small-unet.ts";
import { abs, clip, exp, isPositive, sqrt } from "../nn/elementwise.ts";
import type { Normalisation } from "../nn/model-file.ts";
import type { Parameters } from "../nn/parameters.ts";
import { concat, split } from "../nn/rearrange.ts";
import { type Tensor, total } from "../nn/tensor.ts";
import { FLOOR_HU } from "../volume/image.ts";
import { LOWEST_CEILING_HU, USUAL_CEILING_HU } from "./segmentation.ts";

export const guidedSchema = z.strictObject({
  finderWidths: widthsSchema,
  refinerWidths: widthsSchema,
  /** The refiner's inputs and target are clipped here. Enamel in a cone-beam scan exceeds a CT scanner's range. */
  maxHu: z.number().min(USUAL_CEILING_HU).default(USUAL_CEILING_HU),
  /** Whether the refiner also predicts the standard deviation of its error. */
  uncertainty: z.boolean().default(false),
});
export type GuidedShape = z.infer<typeof guidedSchema>;

/** The refiner's input channels. All but the bloom are HU. The alternative is LI, then a beam-hardening correction. */
export const GUIDES = ["estimate", "original", "alternative", "nmar", "bloom"] as const;
export type Guides = Record<(typeof GUIDES)[number], Float32Array>;

const DETAIL_GAIN = 6;
const RESIDUAL_UNIT_HU = 100;
const DEVIATION_UNIT_HU = 20;
const LOG_DEVIATION_RANGE = [-4, 5] as const;

/** For each pixel, the log-odds that it is implant. */
export function finder(
  weights: Parameters,
  hu: Tensor,
  shape: GuidedShape,
  { centerHu, unitHu }: Normalisation,
): Tensor {
  // Scanners clip at different values. These features are the same for each of them.
  const visible = clip(hu, FLOOR_HU, LOWEST_CEILING_HU)
    .minus(centerHu)
    .times(1 / unitHu);
  const saturated = isPositive(hu.minus(LOWEST_CEILING_HU - 1));
  const excess = sqrt(clip(hu.minus(USUAL_CEILING_HU), 0, 1e6).times(1 / (4 * unitHu)));
  const features = concat([visible, saturated, withDetail(excess, 2)]);
  // Only what is saturated is likely to be metal, so training starts from there.
  return smallUnet(weights.scope("finder"), features, shape.finderWidths, 1).times(4).plus(saturated.times(8).minus(7));
}

/**
 * A better estimate, in HU. Beside a residual, the network puts out how far to move each pixel towards each of the
 * other images. So it can hand back the original's own noise and edges, instead of painting them again.
 */
export function refiner(
  weights: Parameters,
  guides: Tensor,
  shape: GuidedShape,
  { centerHu, unitHu }: Normalisation,
): { output: Tensor; deviation?: Tensor } {
  const images = split(
    clip(guides, -USUAL_CEILING_HU, shape.maxHu),
    GUIDES.map(() => 1),
  );
  const [estimate, original, alternative, nmar, bloom] = images;
  const differences = [original, alternative, nmar].map((image) => image.minus(estimate));
  // Streaks run from 5 HU to 3000. A square root keeps both ends in sight.
  const compressed = differences.map((difference) => difference.over(sqrt(abs(difference).plus(30))).times(0.1));
  const anatomy = withDetail(estimate.minus(centerHu).times(1 / unitHu), DETAIL_GAIN);
  const features = concat([
    anatomy,
    ...compressed,
    original.minus(centerHu).times(0.5 / unitHu),
    bloom,
    isPositive(original.times(-1).minus(990)),
  ]);
  const channelCount = 1 + differences.length + Number(shape.uncertainty);
  const channels = smallUnet(weights.scope("refiner"), features, shape.refinerWidths, channelCount);
  const [residual, ...rest] = split(channels, Array(channelCount).fill(1));
  const blended = differences.map((difference, i) => rest[i].times(difference));
  const output = total([estimate, residual.times(RESIDUAL_UNIT_HU), ...blended]);
  if (!shape.uncertainty) return { output };
  return { output, deviation: exp(clip(rest[differences.length], ...LOG_DEVIATION_RANGE)).times(DEVIATION_UNIT_HU) };
}
