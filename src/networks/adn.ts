import { z } from "zod";
import { relu } from "../nn/elementwise.ts";
import { conv, convDown, dense, instanceNorm } from "../nn/layers.ts";
import type { Parameters } from "../nn/parameters.ts";
import { atAnySize, concat, repeatPixels } from "../nn/rearrange.ts";
import type { Tensor } from "../nn/tensor.ts";
import { entering, leaving, shellSchema, unit } from "./shell.ts";

const count = z.int().positive();

export const adnSchema = shellSchema.extend({
  /** Channels at each scale, finest first. */
  widths: z.array(count).min(1),
  /** Residual blocks in each content encoder and each decoder. */
  blocks: count,
  /** The side of the first convolution. Those after an enlargement are two less, and at least 3. */
  kernel: count,
});
export type AdnShape = z.infer<typeof adnSchema>;

export function adnSideMultiple({ widths, fold }: AdnShape): number {
  return fold * 2 ** (widths.length - 1);
}

/** The three encoders and two decoders of ADN (Liao et al., 2019). */
export function adn(weights: Parameters, shape: AdnShape) {
  const { widths, blocks, kernel, normalise, residual } = shape;
  const normalised = (scope: Parameters, x: Tensor) => (normalise ? instanceNorm(scope, x) : x);
  const residualBlocks = (scope: Parameters, x: Tensor) =>
    Array.from({ length: blocks }, (_, i) => scope.scope(`block${i}`)).reduce((features, block) => {
      const hidden = unit(block.scope("first"), features, x.shape[1], shape);
      return features.plus(normalised(block, conv(block.scope("second"), hidden, x.shape[1], { gain: 0.5 })));
    }, x);
  const pyramid = (scope: Parameters, image: Tensor) => {
    const scales = [unit(scope.scope("input"), entering(image, shape), widths[0], shape, kernel)];
    for (const [depth, channels] of widths.slice(1).entries()) {
      const down = scope.scope(`down${depth}`);
      scales.push(relu(normalised(down, convDown(down, scales[depth], channels))));
    }
    return scales;
  };
  const content = (name: string) => (image: Tensor) =>
    residualBlocks(weights.scope(name), pyramid(weights.scope(name), image)[widths.length - 1]);
  /** In a residual shell, a decoder gives a change to `base`. */
  const decoder = (name: string) => (base: Tensor, code: Tensor, artifacts?: Tensor[]) => {
    const scope = weights.scope(name);
    let x = residualBlocks(scope, code);
    for (let depth = widths.length - 1; depth >= 0; depth--) {
      if (artifacts) x = dense(scope.scope(`fuse${depth}`), concat([x, artifacts[depth]]), widths[depth]);
      if (depth > 0)
        x = unit(scope.scope(`up${depth}`), repeatPixels(x), widths[depth - 1], shape, Math.max(3, kernel - 2));
    }
    const output = leaving(scope, x, shape);
    return residual ? base.plus(output) : output;
  };
  return {
    contentOfClean: content("cleanEncoder"),
    contentOfStreaked: content("contentEncoder"),
    artifactsOf: (image: Tensor) => pyramid(weights.scope("artifactEncoder"), image),
    drawClean: decoder("cleanDecoder"),
    drawStreaked: decoder("artifactDecoder"),
  };
}

/** What is left of ADN at inference: an image's content, drawn without its artifacts. */
export function adnRemoval(weights: Parameters, image: Tensor, shape: AdnShape): Tensor {
  const { contentOfStreaked, drawClean } = adn(weights, shape);
  return atAnySize(image, adnSideMultiple(shape), (x) => drawClean(x, contentOfStreaked(x)));
}
