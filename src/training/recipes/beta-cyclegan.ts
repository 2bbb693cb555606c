import { z } from "zod";
import { fillMetalSchema, inHounsfield, toGeneratorUnits } from "../../metal/generator.ts";
import { attentionUnet, attentionUnetSchema, sideMultiple } from "../../networks/attention-unet.ts";
import { input, type Tensor, total } from "../../nn/tensor.ts";
import type { Objective, Recipe } from "../recipe.ts";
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
  network: attentionUnetSchema.extend(fillMetalSchema.shape),
  lambda: z.number().nonnegative(),
  beta: z.number().positive(),
  gamma: z.number().nonnegative(),
  /** A warm start, which is not the paper's method: the generator alone learns from simulated pairs. */
  paired: z.boolean(),
});
type CycleSettings = z.infer<typeof schema>;

/** Section IV-C. */
const FOR_SIMULATED = { lambda: 10, beta: 1, gamma: 5, paired: false };
const FOR_REAL = { lambda: 10, beta: 10, gamma: 1 };

const paper: CycleSettings = {
  ...AS_PRINTED,
  ...FOR_SIMULATED,
  network: { ...PRINTED_SHELL, widths: [64, 128, 256, 512], attention: true },
};

const cpu: CycleSettings = {
  ...ON_A_CPU,
  ...FOR_SIMULATED,
  network: { ...CPU_SHELL, widths: [32, 32, 48], attention: true },
};

const warmStart: CycleSettings = {
  ...cpu,
  paired: true,
  crop: 96,
  batch: 4,
  stepsPerCase: 32,
  rate: 1.5e-3,
  finalRate: 2e-5,
  warmUpSteps: 50,
  adam: { beta1: 0.9, beta2: 0.99, clipNorm: 1, averaging: 0.995, orthogonal: false },
};

export const betaCycleGanRecipe: Recipe<CycleSettings, UnpairedCase> = {
  ...unpairedParts("beta-cyclegan"),
  schema,
  presets: {
    cpu,
    "warm-start": warmStart,
    "cpu-real": { ...cpu, ...FOR_REAL },
    paper,
    "paper-real": { ...paper, ...FOR_REAL },
  },
  sideMultiple: ({ network, critic }) => Math.max(sideMultiple(network), 2 ** critic.widths.length),

  model: (weights, size, { network, normalisation }) => ({
    output: inHounsfield(input("image", [1, 1, ...size]), normalisation, (image) =>
      attentionUnet(weights.scope("generators").scope("remove"), image, network),
    ),
  }),

  objectives(weights, shape, settings): Objective[] {
    const { network, normalisation, lambda, beta, gamma, paired } = settings;
    const generators = weights.scope("generators");
    const remove = (y: Tensor) => attentionUnet(generators.scope("remove"), y, network);
    const add = (x: Tensor) => attentionUnet(generators.scope("add"), x, network);
    const l1 = l1For(settings);

    const clean = toGeneratorUnits(input("clean", shape), normalisation);
    const streaked = toGeneratorUnits(input("streaked", shape), normalisation);
    const [cleaned, soiled] = [remove(streaked), add(clean)];
    if (paired) {
      const terms = { paired: l1(cleaned, clean), identity: l1(remove(clean), clean) };
      return [
        { weights: generators.scope("remove"), loss: terms.paired.plus(terms.identity.times(0.3)).times(100), terms },
      ];
    }

    // Eq. 12. A large beta cares less for remaking artifacts than for faithful clean images.
    const cycle = l1(remove(soiled), clean).plus(l1(add(cleaned), streaked).times(1 / beta));
    // Eq. 13. What is in a generator's target domain already should pass unchanged.
    const identity = l1(remove(clean), clean).plus(l1(add(streaked), streaked));
    // Eq. 9 in its LSGAN form, from each side.
    const { adversarial, critics } = adversaries(weights, settings, {
      clean: { real: clean, fake: cleaned },
      streaked: { real: streaked, fake: soiled },
    });
    // Eq. 15.
    const loss = total([cycle.times(lambda), adversarial, identity.times(gamma)]);
    return [{ weights: generators, loss, terms: { cycle, adversarial, identity } }, critics];
  },
};

const plain = (settings: CycleSettings) => ({
  ...settings,
  beta: 1,
  network: { ...settings.network, attention: false },
});

/** What the paper compares with: the same without CBAM, and with β = 1. */
export const cycleGanRecipe: Recipe<CycleSettings, UnpairedCase> = {
  ...betaCycleGanRecipe,
  ...unpairedParts("cyclegan"),
  presets: { cpu: plain(cpu), paper: plain(paper) },
};
