import { z } from "zod";
import { fillMetalSchema, inHounsfield, toGeneratorUnits } from "../../metal/generator.ts";
import { adn, adnRemoval, adnSchema, adnSideMultiple } from "../../networks/adn.ts";
import { input, total } from "../../nn/tensor.ts";
import type { Recipe } from "../recipe.ts";
import {
  AS_PRINTED,
  adversaries,
  CPU_SHELL,
  l1For,
  ON_A_CPU,
  PRINTED_SHELL,
  type UnpairedCase,
  unpairedParts,
  unpairedSchema,
} from "./unpaired.ts";

const schema = unpairedSchema.extend({
  network: adnSchema.extend(fillMetalSchema.shape),
  /** Of each L1 term. */
  lambda: z.number().nonnegative(),
});
type AdnSettings = z.infer<typeof schema>;

export const adnRecipe: Recipe<AdnSettings, UnpairedCase> = {
  ...unpairedParts("adn"),
  schema,
  presets: {
    cpu: {
      ...ON_A_CPU,
      lambda: 20,
      lossUnitHu: 10000,
      // ADN has no skips, and fine streaks do not pass a narrow bottleneck: with one, it stayed at the identity.
      network: { ...CPU_SHELL, widths: [32], blocks: 2, kernel: 3 },
    },
    paper: {
      ...AS_PRINTED,
      lambda: 20,
      rate: 1e-4,
      finalRate: 1e-4,
      network: { ...PRINTED_SHELL, widths: [64, 128, 256], blocks: 4, kernel: 7 },
    },
  },
  sideMultiple: ({ network, critic }) => Math.max(adnSideMultiple(network), 2 ** critic.widths.length),

  model: (weights, size, { network, normalisation }) => ({
    output: inHounsfield(input("image", [1, 1, ...size]), normalisation, (image) =>
      adnRemoval(weights.scope("generators"), image, network),
    ),
  }),

  objectives(weights, shape, settings) {
    const { network, normalisation, lambda } = settings;
    const generators = weights.scope("generators");
    const { contentOfClean, contentOfStreaked, artifactsOf, drawClean, drawStreaked } = adn(generators, network);
    const l1 = l1For(settings);
    const clean = toGeneratorUnits(input("clean", shape), normalisation);
    const streaked = toGeneratorUnits(input("streaked", shape), normalisation);
    const [cleanContent, content, artifacts] = [
      contentOfClean(clean),
      contentOfStreaked(streaked),
      artifactsOf(streaked),
    ];
    const [cleaned, soiled] = [drawClean(streaked, content), drawStreaked(clean, cleanContent, artifacts)];

    const reconstruction = l1(drawStreaked(cleaned, content, artifacts), streaked).plus(
      l1(drawClean(clean, cleanContent), clean),
    );
    // What was taken from one image is what was given to the other.
    const artifactConsistency = l1(streaked.minus(cleaned), soiled.minus(clean));
    const selfReduction = l1(drawClean(soiled, contentOfStreaked(soiled)), clean);
    const { adversarial, critics } = adversaries(weights, settings, {
      clean: { real: clean, fake: cleaned },
      streaked: { real: streaked, fake: soiled },
    });
    const terms = { reconstruction, artifactConsistency, selfReduction };
    const loss = adversarial.plus(total(Object.values(terms)).times(lambda));
    return [{ weights: generators, loss, terms: { ...terms, adversarial } }, critics];
  },
};
