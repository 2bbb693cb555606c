import { z } from "zod";
import { localMean } from "../nn/convolution.ts";
import { concat } from "../nn/rearrange.ts";
import type { Tensor } from "../nn/tensor.ts";

/** Above 0, a network also sees the image's fine detail, amplified by this much. The papers have 0. */
export const detailGainSchema = z.number().nonnegative();

/** The image less its 5 x 5 mean. */
export function detailOf(image: Tensor): Tensor {
  return image.minus(localMean(image, 5));
}

/**
 * The image, and its detail beside it. Streaks are faint next to anatomy, and a network that has to find such a filter
 * for itself spends most of a short run doing so.
 */
export function withDetail(image: Tensor, gain: number): Tensor {
  return gain === 0 ? image : concat([image, detailOf(image).times(gain)]);
}
