// What the recipes share that learn from two unpaired domains: clean scans, and scans with metal.

import { z } from "zod";
import { correctMetal } from "../../metal/correct.ts";
import { type GeneratorMethod, generatorInput } from "../../metal/generator.ts";
import { findMetal } from "../../metal/segmentation.ts";
import { patchGan, patchGanSchema } from "../../networks/patch-gan.ts";
import { abs, square } from "../../nn/elementwise.ts";
import type { Parameters } from "../../nn/parameters.ts";
import { mean } from "../../nn/reductions.ts";
import { type Tensor, total } from "../../nn/tensor.ts";
import { paperMetalCase } from "../../simulation/paper-protocol.ts";
import { wideMetalCase } from "../../simulation/wide-protocol.ts";
import { drawScanner } from "../../simulation/wide-scanner.ts";
import { InputError, UsageError } from "../../volume/errors.ts";
import type { Slice } from "../../volume/image.ts";
import { indicesOf } from "../../volume/masks.ts";
import type { Random } from "../../volume/random.ts";
import { closestInTissues, cropAround, pixelWhere } from "../crops.ts";
import { restored, type TrainingData } from "../data.ts";
import type { Objective, Recipe } from "../recipe.ts";
import { settingsSchema } from "../settings.ts";

export const unpairedSchema = settingsSchema.extend({
  critic: patchGanSchema,
  /** The critics' learning rate, as a multiple of the generators'. */
  criticPace: z.number().positive().default(1),
  /** The unit of the L1 terms. It sets how hard they hold the generators to the identity, against the critics. */
  lossUnitHu: z.number().positive(),
  /** The share of crops that lie anywhere. The others lie around the metal, but its fine streaks reach the corners. */
  anywhereShare: z.number().min(0).max(1).default(0),
  /** Of this many clean crops, the one most like the streaked crop in its tissues is taken. */
  cleanChoices: z.int().positive().default(1),
  /**
   * Where metal is simulated, the share of clean slices that are shown as scanned. The others go through the simulation
   * too, which softens them. With some of each, neither sharpness nor noise counts as artifact, but faint streaks pass.
   */
  asScannedShare: z.number().min(0).max(1).default(0.6),
});
type UnpairedSettings = z.infer<typeof unpairedSchema> & { network: { fillMetal: boolean }; paired?: boolean };

/** One slice of each domain: from different patients or, in a warm start, a pair. */
export interface UnpairedCase {
  clean: Slice;
  streaked: Slice;
  metalPixels: number[];
}

const TISSUE_HU = -200;

/** The settings, apart from the generators and their losses, of the β-CycleGAN paper. */
export const AS_PRINTED = {
  critic: { widths: [64, 128, 256, 512], normalise: true, detailGain: 0 },
  normalisation: { centerHu: 1024, unitHu: 2048 },
  criticPace: 1,
  lossUnitHu: 2048,
  anywhereShare: 0,
  cleanChoices: 1,
  asScannedShare: 0.6,
  crop: 0,
  batch: 1,
  batchPerCore: false,
  augment: false,
  stepsPerCase: 1,
  casesKept: 32,
  rate: 2e-3,
  finalRate: 2e-3,
  decay: "linear",
  warmUpSteps: 0,
  adam: { beta1: 0.5, beta2: 0.999, clipNorm: 0, averaging: 0, orthogonal: false },
  validationSlices: 12,
} satisfies z.infer<typeof unpairedSchema>;

export const ON_A_CPU = {
  ...AS_PRINTED,
  // Deeper critics scored worse in short runs.
  critic: { widths: [64], normalise: false, detailGain: 3 },
  normalisation: { centerHu: -300, unitHu: 250 },
  lossUnitHu: 3000,
  anywhereShare: 0.7,
  crop: 48,
  batch: 2,
  batchPerCore: true,
  augment: true,
  stepsPerCase: 80,
  casesKept: 128,
  rate: 5e-4,
  finalRate: 5e-5,
  adam: { beta1: 0.5, beta2: 0.999, clipNorm: 0, averaging: 0.998, orthogonal: false },
};

export const PRINTED_SHELL = { normalise: true, residual: false, fold: 1, detailGain: 0, fillMetal: false };
export const CPU_SHELL = { normalise: false, residual: true, fold: 2, detailGain: 3, fillMetal: true };

export function l1For({ normalisation, lossUnitHu }: UnpairedSettings) {
  return (a: Tensor, b: Tensor) => mean(abs(a.minus(b))).times(normalisation.unitHu / lossUnitHu);
}

/** LSGAN for both domains: the generators' term, and the critics' own objective. */
export function adversaries(
  weights: Parameters,
  { critic, criticPace }: UnpairedSettings,
  domains: Record<"clean" | "streaked", { real: Tensor; fake: Tensor }>,
): { adversarial: Tensor; critics: Objective } {
  const critics = weights.scope("critics");
  const offLabel = (scores: Tensor, label: 0 | 1) => mean(square(scores.minus(label)));
  const judged = Object.entries(domains).map(([name, { real, fake }]) =>
    [real, fake].map((image) => patchGan(critics.scope(name), image, critic)),
  );
  const loss = total(judged.flatMap(([real, fake]) => [offLabel(real, 1), offLabel(fake, 0)])).times(1 / 2);
  return {
    adversarial: total(judged.map(([, fake]) => offLabel(fake, 1))),
    critics: { weights: critics, loss, pace: criticPace, terms: { critics: loss } },
  };
}

/** The two domains. Simulated ones are made from different patients, so that no slice is ever seen both ways. */
function drawDomains(
  { clean, metal }: TrainingData,
  { paired, asScannedShare }: UnpairedSettings,
  random: Random,
): [clean: Slice, streaked: Slice] {
  if (paired) {
    const slice = restored(random.pick(clean.flat()));
    const { truth, artifact } = random.chance(0.3)
      ? paperMetalCase(slice, random)
      : wideMetalCase(slice, drawScanner(slice, random), random);
    return [truth, artifact];
  }
  if (metal.length > 0) return [restored(random.pick(clean.flat())), restored(random.pick(metal))];
  const [first, second] = [0, 1].map((half) => restored(random.pick(clean.filter((_, i) => i % 2 === half).flat())));
  const shown = random.chance(asScannedShare) ? first : paperMetalCase(first, random).truth;
  return [shown, paperMetalCase(second, random).artifact];
}

/** A recipe, but for its networks and losses. */
export function unpairedParts<S extends UnpairedSettings>(
  method: GeneratorMethod,
): Omit<Recipe<S, UnpairedCase>, "schema" | "presets" | "sideMultiple" | "model" | "objectives"> {
  return {
    check({ clean, metal }, { paired }) {
      if (paired && metal.length > 0) throw new UsageError("a warm start simulates its pairs; leave out --metal");
      if (!paired && metal.length === 0 && clean.length < 2) {
        throw new InputError("without --metal, two training patients are needed: one for each domain");
      }
    },

    makeCase(data, settings, random) {
      const [clean, streaked] = drawDomains(data, settings, random);
      const metal = findMetal(streaked);
      return {
        clean,
        streaked: generatorInput(streaked, metal, settings.network.fillMetal),
        metalPixels: metal ? indicesOf(metal.implant) : [],
      };
    },

    async example(drawCase, side, { augment, anywhereShare, cleanChoices, paired }, random) {
      const other = await drawCase();
      const { clean, streaked, metalPixels } = await drawCase();
      // Both domains are cropped alike, or a critic would tell them apart by their share of air.
      const anywhere = random.chance(anywhereShare);
      const placeIn = (slice: Slice) => pixelWhere(slice, (hu) => anywhere || hu > TISSUE_HU, random);
      const spread = random.pick([0.25, 0.5, 1]) * side;
      const around = (slice: Slice, anchor: number) => cropAround(slice, anchor, spread, side, augment, random);
      const crop = around(
        streaked,
        anywhere || metalPixels.length === 0 ? placeIn(streaked) : random.pick(metalPixels),
      );
      if (paired) return { clean: crop(clean.values), streaked: crop(streaked.values) };
      const cropOf = (slice: Slice) => around(slice, placeIn(slice))(slice.values);
      const choices = [cropOf(other.clean)];
      while (choices.length < cleanChoices) choices.push(cropOf((await drawCase()).clean));
      // Real metal sits in bone. Shown less bone in the clean crops, a critic teaches the generator to erase it.
      const shown = crop(streaked.values);
      return { clean: closestInTissues(shown, choices), streaked: shown };
    },

    metric: "metal",
    validationCase: (clean, _index, random) => paperMetalCase(clean, random),
    correct: async (network, { artifact }) => (await correctMetal({ method, network }, artifact)).values,
  };
}
