// The recipe of any network that takes a sparse-view image and gives its streaks.

import { z } from "zod";
import { rmsDifference } from "../../evaluation/metrics.ts";
import { sqrt, square } from "../../nn/elementwise.ts";
import type { Normalisation } from "../../nn/model-file.ts";
import type { Parameters } from "../../nn/parameters.ts";
import { atAnySize } from "../../nn/rearrange.ts";
import { mean, PIXELS } from "../../nn/reductions.ts";
import { input, type Tensor, total } from "../../nn/tensor.ts";
import { DENSE_VIEWS, paperSparseCases } from "../../simulation/paper-protocol.ts";
import { UsageError } from "../../volume/errors.ts";
import { FLOOR_HU, mapValues, type Slice } from "../../volume/image.ts";
import { cropAround, pixelWhere } from "../crops.ts";
import { restored } from "../data.ts";
import type { Recipe } from "../recipe.ts";
import { settingsSchema } from "../settings.ts";

const schema = settingsSchema.extend({
  /** Each case has one of these counts, drawn evenly. */
  views: z.array(z.int().min(2).max(DENSE_VIEWS)).min(1),
  /** `squared` is R²-Net's Eq. 8. `relative` is the RMS error over that of the input, so that few views do not drown many. */
  loss: z.enum(["squared", "relative"]),
  /** How often the input is clipped at -1024 HU, as a scanner's files are. */
  clippedShare: z.number().min(0).max(1),
});
type Common = z.infer<typeof schema>;

interface Design<N> {
  networkSchema: z.ZodType<N>;
  presets: Record<"cpu" | "paper", Common & { network: N }>;
  sideMultiple(network: N): number;
  /** One estimate of a normalised image's streaks, or several, of which the last is the answer. */
  streaks(weights: Parameters, image: Tensor, network: N): Tensor[];
}

export interface Case {
  sparse: Slice;
  dense: Slice;
  errorHu: number;
}

const AIR_BELOW_HU = -900;

/** R²-Net's paper. */
export const AS_PRINTED: Common = {
  normalisation: { centerHu: -1024, unitHu: 4095 },
  views: [60, 120, 180, 240],
  loss: "squared",
  clippedShare: 0,
  crop: 0,
  batch: 1,
  batchPerCore: false,
  augment: false,
  stepsPerCase: 1,
  casesKept: 8,
  rate: 1e-3,
  finalRate: 1e-5,
  decay: "exponential",
  warmUpSteps: 0,
  adam: { beta1: 0.9, beta2: 0.999, clipNorm: 0, averaging: 0, orthogonal: false },
  validationSlices: 8,
};

export const ON_A_CPU: Common = {
  ...AS_PRINTED,
  normalisation: { centerHu: -200, unitHu: 400 },
  views: [30, 40, 60, 60, 60, 90, 120, 120, 180, 240],
  loss: "relative",
  clippedShare: 0.25,
  crop: 88,
  rate: 2e-3,
  batchPerCore: true,
  augment: true,
  stepsPerCase: 32,
  casesKept: 160,
  decay: "linear",
  warmUpSteps: 50,
  adam: { beta1: 0.9, beta2: 0.99, clipNorm: 1, averaging: 0.995, orthogonal: false },
};

export function sparseImageRecipe<N extends Record<string, unknown>>(
  design: Design<N>,
): Recipe<Common & { network: N }, Case> {
  const streaksByStage = (weights: Parameters, hu: Tensor, network: N, { centerHu, unitHu }: Normalisation) =>
    design.streaks(weights, hu.minus(centerHu).times(1 / unitHu), network).map((streaks) => streaks.times(unitHu));
  return {
    schema: schema.extend({ network: design.networkSchema }) as z.ZodType<Common & { network: N }>,
    presets: design.presets,
    check({ metal }) {
      if (metal.length > 0) throw new UsageError("this method learns from clean scans alone; leave out --metal");
    },
    sideMultiple: ({ network }) => design.sideMultiple(network),

    model: (weights, size, { network, normalisation }) => {
      const image = input("image", [1, 1, ...size]);
      const streaks = atAnySize(
        image,
        design.sideMultiple(network),
        (hu) => streaksByStage(weights, hu, network, normalisation).at(-1) as Tensor,
      );
      return { output: image.minus(streaks) };
    },

    objectives(weights, shape, { network, normalisation, loss: kind }) {
      const sparse = input("sparse", shape);
      const streaks = sparse.minus(input("dense", shape));
      const inputError = input("errorHu", [shape[0], 1, 1, 1]);
      const error = (estimate: Tensor) =>
        kind === "squared"
          ? square(estimate.minus(streaks).times(1 / normalisation.unitHu)).sum(PIXELS)
          : sqrt(mean(square(estimate.minus(streaks)), PIXELS).plus(0.01)).over(inputError);
      // Every stage is held to the whole residual.
      const stages = streaksByStage(weights, sparse, network, normalisation).map((estimate) => mean(error(estimate)));
      return [
        { weights, loss: total(stages), terms: Object.fromEntries(stages.map((term, i) => [`stage${i + 1}`, term])) },
      ];
    },

    makeCase({ clean }, { views }, random) {
      const [{ artifact, truth }] = paperSparseCases(restored(random.pick(clean.flat())), [random.pick(views)]);
      return { sparse: artifact, dense: truth, errorHu: Math.max(1, rmsDifference(artifact.values, truth.values)) };
    },

    async example(drawCase, side, { augment, clippedShare }, random) {
      const { sparse, dense, errorHu } = await drawCase();
      // Streaks in air are easy, and half of a slice is air.
      const anywhere = random.chance(0.5);
      const anchor = pixelWhere(dense, (hu) => anywhere || hu > AIR_BELOW_HU, random);
      const crop = cropAround(dense, anchor, side / 4, side, augment, random);
      const floor = random.chance(clippedShare) ? FLOOR_HU : -Infinity;
      return {
        sparse: mapValues(crop(sparse.values), (hu) => Math.max(floor, hu)),
        dense: crop(dense.values),
        errorHu: Float32Array.of(errorHu),
      };
    },

    metric: "sparse",
    // From the middle of the list of view counts outwards, to each side in turn.
    validationCase: (clean, index, _random, { views }) =>
      paperSparseCases(clean, [
        views.at(((views.length >> 1) + (index % 2 ? -1 : 1) * ((index + 1) >> 1)) % views.length) as number,
      ])[0],
    correct: (network, { artifact }) => network.run(artifact),
  };
}
