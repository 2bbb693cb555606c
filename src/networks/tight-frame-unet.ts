import { z } from "zod";
import type { Parameters } from "../nn/parameters.ts";
import { concat, depthToSpace, spaceToDepth, split } from "../nn/rearrange.ts";
import type { Tensor } from "../nn/tensor.ts";
import { inShell, shellSchema, twoUnits, unit } from "./shell.ts";

export const tightFrameSchema = shellSchema.extend({
  /** Channels at each level, finest first. */
  widths: z.array(z.int().positive()).min(1),
});
export type TightFrameShape = z.infer<typeof tightFrameSchema>;

/** The signs of the four Haar filters on a block of 2 x 2 pixels, the low band first. */
// biome-ignore format: a matrix
const HAAR = [
  [1, 1, 1, 1],
  [1, -1, 1, -1],
  [1, 1, -1, -1],
  [1, -1, -1, 1],
];

export function haarBands(x: Tensor): Tensor[] {
  const [first, ...others] = split(spaceToDepth(x, 2), Array(4).fill(x.shape[1]));
  return HAAR.map((signs) =>
    others.reduce((sum, phase, i) => (signs[i + 1] > 0 ? sum.plus(phase) : sum.minus(phase)), first).times(1 / 2),
  );
}

/** One band's part of the image. The four parts add up to it, which is what makes the frame tight. */
export function fromHaarBand(band: Tensor, index: number): Tensor {
  const [plus, minus] = [band.times(1 / 2), band.times(-1 / 2)];
  return depthToSpace(concat(HAAR[index].map((sign) => (sign > 0 ? plus : minus))), 2);
}

/** The tight-frame U-Net (Han and Ye, 2018): the low band goes down a level, and the three detail bands bypass it. */
export function tightFrameUnet(weights: Parameters, image: Tensor, shape: TightFrameShape): Tensor {
  const { widths } = shape;
  const level = (depth: number, x: Tensor): Tensor => {
    const scope = weights.scope(`level${depth}`);
    const encoded = twoUnits(scope.scope("encode"), x, widths[depth], shape);
    if (depth === widths.length - 1) return encoded;
    const [low, ...details] = haarBands(encoded);
    const below = unit(scope.scope("up"), level(depth + 1, low), widths[depth], shape);
    const parts = [below, ...details].map(fromHaarBand);
    return twoUnits(scope.scope("decode"), concat([encoded, ...parts]), widths[depth], shape);
  };
  return inShell(weights, image, shape, widths.length - 1, (x) => level(0, x));
}
