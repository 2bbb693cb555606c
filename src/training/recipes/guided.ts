import { z } from "zod";
import { correctMetal } from "../../metal/correct.ts";
import { finder, GUIDES, guidedSchema, refiner } from "../../metal/guided-networks.ts";
import { detailOf } from "../../networks/detail.ts";
import { abs, detached, isPositive, log, softplus, sqrt, square } from "../../nn/elementwise.ts";
import { averagePool } from "../../nn/rearrange.ts";
import { mean } from "../../nn/reductions.ts";
import { input, type Tensor, total } from "../../nn/tensor.ts";
import { UsageError } from "../../volume/errors.ts";
import { stacked } from "../../volume/image.ts";
import type { Random } from "../../volume/random.ts";
import { cutWindow, sampleCropWindow } from "../crops.ts";
import { restored } from "../data.ts";
import type { CropPlan, Objective, Recipe } from "../recipe.ts";
import { settingsSchema } from "../settings.ts";
import {
  clipToTwelveBits,
  createSample,
  type GuidedSample,
  PLANE_FILL_VALUES,
  PLANE_NAMES,
  type PlaneName,
  simulateCase,
} from "./guided-samples.ts";

const probability = z.number().min(0).max(1);
const schema = settingsSchema.extend({
  network: guidedSchema,
  /** Of cases, in the `paper` protocol. The rest are `wide`. */
  paperShare: probability,
  /** Of the cases that are neither clipped nor padded, those whose projections the method is given. */
  measuredShare: probability,
  /** That a case's input is the model's own correction, so that a second run changes nothing. */
  correctedInputProbability: probability.default(0),
  /** How hard the output is held to the truth's amount of fine detail. The least error alone would smooth noise away. */
  textureWeight: z.number().nonnegative(),
  /** Of the low-frequency error in tissue, which a soft-tissue window shows as shading. */
  shadingWeight: z.number().nonnegative().default(0),
  /** Of crops, from the first pass. The rest are from the second. */
  firstPassShare: probability,
  /** The side of the finder's crops, in pixels. */
  finderCrop: z.int().positive().multipleOf(32).default(64),
});
type GuidedSettings = z.infer<typeof schema>;

const LOSS_UNIT_HU = 20;
const TILE_SIDE = 32;
/** The trunk is shared, and the correction has priority. */
const UNCERTAINTY_WEIGHT = 0.15;
/** A missed implant pixel is erased, whereas a false one only keeps a bright pixel. */
const MISSED_PIXEL_WEIGHT = 1.7;
/** In the order of `GUIDES`. */
const PASS_PLANES: PlaneName[][] = [
  ["firstNmar", "original", "li", "firstNmar", "bloom"],
  ["estimate", "original", "hardening", "secondNmar", "bloom"],
];

const cpu: GuidedSettings = {
  network: { finderWidths: [16, 32, 48], refinerWidths: [32, 48, 64, 96], maxHu: 9000, uncertainty: true },
  normalisation: { centerHu: 0, unitHu: 1000 },
  paperShare: 0.25,
  measuredShare: 0.25,
  correctedInputProbability: 0.05,
  firstPassShare: 0.35,
  textureWeight: 0.7,
  shadingWeight: 0.7,
  crop: 96,
  finderCrop: 96,
  batch: 5,
  batchPerCore: true,
  augment: true,
  stepsPerCase: 20,
  casesKept: 160,
  rate: 1e-3,
  finalRate: 1e-5,
  decay: "linear",
  warmUpSteps: 200,
  adam: { beta1: 0.9, beta2: 0.99, clipNorm: 1, averaging: 0.998, orthogonal: true },
  validationSlices: 16,
};

const gpu: GuidedSettings = {
  ...cpu,
  network: { ...cpu.network, finderWidths: [32, 48, 64, 96], refinerWidths: [48, 64, 96, 128, 192] },
  executor: "libtorch",
  paperShare: 0.12,
  crop: 256,
  finderCrop: 128,
  batch: 32,
  batchPerCore: false,
  casesKept: 8000,
  adam: { ...cpu.adam, beta1: 0.95 },
  validationSlices: 45,
};

/** The mean of each tile of `side` x `side` pixels, where `side` is a power of two. */
function averageTiles(image: Tensor, side: number): Tensor {
  return side === 1 ? image : averageTiles(averagePool(image), side / 2);
}

const computeMeanMagnitude = (hu: Tensor) => mean(abs(hu)).times(1 / LOSS_UNIT_HU);

function planCrops(
  sample: Omit<GuidedSample, "planes">,
  side: number,
  { augment, firstPassShare, finderCrop }: GuidedSettings,
  random: Random,
): CropPlan {
  const { metal, bright, dense, tissue } = sample.anchors;
  const anchor = random.chance(0.08)
    ? random.index(sample.rows * sample.columns)
    : random.pick(random.chance(0.5) ? metal : tissue);
  const window = sampleCropWindow(sample, anchor, random.pick([0.2, 0.5]) * side, side, augment, random);
  const finderAnchor = random.pick(random.pick([metal, bright, bright, dense]));
  const finderWindow = sampleCropWindow(sample, finderAnchor, finderCrop / 6, finderCrop, augment, random);
  const toIndices = (...names: PlaneName[]) => names.map((name) => PLANE_NAMES.indexOf(name));
  return {
    guides: { planeIndices: toIndices(...PASS_PLANES[random.chance(firstPassShare) ? 0 : 1]), window },
    target: { planeIndices: toIndices("target"), window },
    lossWeight: { planeIndices: toIndices("lossWeight"), window },
    image: { planeIndices: toIndices("finderInput"), window: finderWindow },
    implant: { planeIndices: toIndices("implant"), window: finderWindow },
  };
}

export const guidedRecipe: Recipe<GuidedSettings, GuidedSample> = {
  schema,
  presets: { cpu, gpu },
  check({ metal }) {
    if (metal.length > 0) throw new UsageError("guided simulates its metal, as it needs the truth; leave out --metal");
  },
  sideMultiple: ({ network }) => Math.max(TILE_SIDE, 2 ** network.refinerWidths.length),

  model: (weights, [rows, columns], { network, normalisation }) => ({
    logOdds: finder(weights, input("image", [1, 1, rows, columns]), network, normalisation),
    ...refiner(weights, input("guides", [1, GUIDES.length, rows, columns]), network, normalisation),
  }),

  objectives(weights, shape, { network, normalisation, textureWeight, shadingWeight, finderCrop }): Objective[] {
    const guides = input("guides", shape.with(1, GUIDES.length));
    const { output, deviation } = refiner(weights, guides, network, normalisation);
    const [target, lossWeight] = [input("target", shape), input("lossWeight", shape)];
    const difference = output.minus(target);
    const error = difference.times(lossWeight);
    // The RMS of each tile, so that the few tiles beside the metal do not dominate the rest.
    const refining = mean(sqrt(averageTiles(square(error), TILE_SIDE).plus(4))).times(1 / LOSS_UNIT_HU);
    const shading = computeMeanMagnitude(averageTiles(error.times(isPositive(target.plus(300))), 8));
    const detailError = abs(detailOf(output)).minus(abs(detailOf(target)));
    const texture = computeMeanMagnitude(averageTiles(detailError.times(lossWeight), 8));
    const terms: Record<string, Tensor> = { refining, shading, texture };
    const losses = [refining, shading.times(shadingWeight), texture.times(textureWeight)];
    if (deviation) {
      // The negative log-likelihood of a Laplace distribution with this standard deviation.
      const magnitude = abs(detached(difference)).times(Math.SQRT2);
      terms.uncertainty = mean(magnitude.over(deviation).plus(log(deviation)).times(lossWeight));
      losses.push(terms.uncertainty.times(UNCERTAINTY_WEIGHT));
    }

    const finderShape = [shape[0], 1, finderCrop, finderCrop];
    const logOdds = finder(weights, input("image", finderShape), network, normalisation);
    const implant = input("implant", finderShape);
    const crossEntropy = softplus(logOdds).minus(logOdds.times(implant));
    const finding = mean(crossEntropy.times(implant.times(MISSED_PIXEL_WEIGHT - 1).plus(1))).times(30);
    return [
      { weights: weights.scope("refiner"), loss: total(losses), terms },
      { weights: weights.scope("finder"), loss: finding, terms: { finding } },
    ];
  },

  async makeCase({ clean }, settings, random, currentModel) {
    // Half of the draws weight the patients equally, so that one long series does not dominate.
    const slice = restored(random.pick(random.chance(0.5) ? random.pick(clean) : clean.flat()));
    const isPaper = random.chance(settings.paperShare);
    const simulated = simulateCase(slice, isPaper, random);
    const scan = isPaper && random.chance(0.3) ? clipToTwelveBits(simulated) : simulated;
    const options = {
      isMeasured: random.chance(settings.measuredShare),
      isCorrected: random.chance(settings.correctedInputProbability),
      maxHu: settings.network.maxHu,
      minSide: Math.max(settings.crop, settings.finderCrop),
    };
    return createSample(scan, await currentModel(), options, random);
  },

  planCrops,

  async example(drawCase, side, settings, random) {
    const sample = await drawCase();
    const inputs = Object.entries(planCrops(sample, side, settings, random)).map(([name, { planeIndices, window }]) => {
      const channels = planeIndices.map((index) =>
        cutWindow({ ...sample, values: sample.planes[index] }, window, PLANE_FILL_VALUES[PLANE_NAMES[index]]),
      );
      return [name, stacked(channels, window.side ** 2)];
    });
    return Object.fromEntries(inputs);
  },

  metric: "metal",
  validationCase: (clean, index, random) => simulateCase(clean, index % 4 === 0, random),
  correct: async (network, { artifact }) => (await correctMetal({ method: "guided", network }, artifact)).values,
};
