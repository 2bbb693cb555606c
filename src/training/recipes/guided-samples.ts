// The training samples of `guided`: a simulated slice, what the current model makes of it, and the targets.

import { dice } from "../../evaluation/overlap.ts";
import { correctGuided, findMetalByNetwork, guidesByPass, toFinderInput } from "../../metal/guided.ts";
import { BRIGHT_HU, type Metal, MIN_SEED_HU, metalFromMask } from "../../metal/segmentation.ts";
import type { Network } from "../../nn/model-file.ts";
import { WATER_PER_MM } from "../../simulation/beam.ts";
import type { SimulatedCase } from "../../simulation/case.ts";
import { paperMetalCase } from "../../simulation/paper-protocol.ts";
import { wideMetalCase } from "../../simulation/wide-protocol.ts";
import { drawScanner } from "../../simulation/wide-scanner.ts";
import { AIR_HU, centred, clamp, FLOOR_HU, type Mask, mapValues, type Slice, withValues } from "../../volume/image.ts";
import { atLeast, dilate, indicesOf, replaced } from "../../volume/masks.ts";
import type { Random } from "../../volume/random.ts";
import type { PlanarSample } from "../recipe.ts";

/** A sample's planes in order, each with its value outside the image. */
export const PLANE_FILL_VALUES = {
  original: AIR_HU,
  bloom: 0,
  firstNmar: AIR_HU,
  li: AIR_HU,
  estimate: AIR_HU,
  hardening: AIR_HU,
  secondNmar: AIR_HU,
  target: AIR_HU,
  lossWeight: 0,
  finderInput: AIR_HU,
  implant: 0,
};
export type PlaneName = keyof typeof PLANE_FILL_VALUES;
export const PLANE_NAMES = Object.keys(PLANE_FILL_VALUES) as PlaneName[];

export interface GuidedSample extends PlanarSample {
  /** Random pixel indices of each kind, around which crops are cut. */
  anchors: Record<"metal" | "bright" | "dense" | "tissue", number[]>;
}

interface TrainingCase extends Required<SimulatedCase> {
  /** The reconstruction filter, if the image is just the FBP of the projections. */
  filter?: number;
  saturationHu?: number;
}

export interface SampleOptions {
  /** The method is given the projections, if the image is just their FBP. */
  isMeasured: boolean;
  /** The input is the model's own correction, which must then stay as it is. */
  isCorrected: boolean;
  maxHu: number;
  minSide: number;
}

const ANCHOR_COUNT = 48;
const MAX_SIDE = 512;
/** Within the range of 16-bit numbers. */
const MAX_PLANE_VALUE = 32000;
const MIN_USABLE_DICE = 0.35;
const TWELVE_BIT_MAX_HU = 4095;
const TISSUE_ABOVE_HU = -500;

export function simulateCase(clean: Slice, isPaper: boolean, random: Random): TrainingCase {
  if (isPaper) {
    const filter = clean.rows === clean.columns ? 1 : undefined;
    return { ...paperMetalCase(clean, random), filter };
  }
  const scanner = drawScanner(clean, random);
  const scan = wideMetalCase(clean, scanner, random);
  const saturationHu = Number.isFinite(scanner.clipHu[1]) ? scanner.clipHu[1] : undefined;
  return { ...scan, filter: scan.isPlainFbp ? scanner.nyquistGain : undefined, saturationHu };
}

/** Public data sets store such sharp simulations in 12 bits. The implant is still its true extent. */
export function clipToTwelveBits(scan: TrainingCase): TrainingCase {
  const [artifact, truth] = [scan.artifact, scan.truth].map((slice) =>
    withValues(
      slice,
      mapValues(slice.values, (hu) => Math.min(hu, TWELVE_BIT_MAX_HU)),
    ),
  );
  return { ...scan, artifact, truth, filter: undefined, saturationHu: TWELVE_BIT_MAX_HU };
}

export async function createSample(
  scan: TrainingCase,
  network: Network,
  { isMeasured, isCorrected, maxHu, minSide }: SampleOptions,
  random: Random,
): Promise<GuidedSample> {
  const { truth, mask, geometry, projections, filter, saturationHu } = scan;
  const seedHu = Math.min(random.chance(0.8) ? BRIGHT_HU : MIN_SEED_HU, saturationHu ?? Infinity);
  // The refiner trains on the finder's outlines, mistakes included, once these are near enough to learn from.
  const segment = async (slice: Slice, expected: Mask): Promise<Metal> => {
    const found = await findMetalByNetwork(network, slice, { seeds: atLeast(slice.values, seedHu), saturationHu });
    if (found && dice(found.implant, expected) > MIN_USABLE_DICE) return found;
    return metalFromMask(slice, expected) ?? { implant: expected, bloom: expected };
  };
  let [input, reference, label] = [scan.artifact, truth.values, mask];
  let metal = await segment(input, label);
  if (isCorrected) {
    const { values } = await correctGuided(network, input, metal);
    input = withValues(input, replaced(values, metal.implant, input.values));
    [reference, label] = [replaced(values, metal.implant, truth.values), metal.implant];
    metal = await segment(input, label);
  }
  const measured =
    isMeasured && !isCorrected && filter !== undefined
      ? { geometry: { ...geometry, waterAttenuation: WATER_PER_MM }, sinogram: projections, filter }
      : undefined;
  const [first, second] = await guidesByPass(network, input, metal, measured);

  // Metal that the finder missed must stay, or the refiner would learn to erase bright objects.
  const beside = dilate(input, metal.implant, 1.5);
  const target = mapValues(reference, (hu, i) => clamp(label[i] && !beside[i] ? input.values[i] : hu, FLOOR_HU, maxHu));
  // Under the implant, the output only serves as the second pass's prior.
  const lossWeight = mapValues(target, (hu, i) => {
    if (metal.implant[i] || (label[i] && beside[i])) return 0.12;
    return label[i] ? 0.3 : beside[i] ? 0.6 : hu < -900 ? 0.7 : 1;
  });
  const planes: Record<PlaneName, Float32Array> = {
    original: input.values,
    bloom: first.bloom,
    firstNmar: first.nmar,
    li: first.alternative,
    estimate: second.estimate,
    hardening: second.alternative,
    secondNmar: second.nmar,
    target,
    lossWeight,
    finderInput: toFinderInput(input.values, saturationHu),
    implant: new Float32Array(label),
  };
  return packSample(input, planes, minSide, random);
}

function packSample(slice: Slice, named: Record<PlaneName, Float32Array>, minSide: number, random: Random) {
  const [rows, columns] = [slice.rows, slice.columns].map((side) => Math.max(minSide, Math.min(side, MAX_SIDE)));
  const planes = PLANE_NAMES.map((name) => {
    const { values } = centred(withValues(slice, named[name]), rows, columns, PLANE_FILL_VALUES[name]);
    for (let i = 0; i < values.length; i++) {
      if (Math.abs(values[i]) > MAX_PLANE_VALUE) values[i] = Math.sign(values[i]) * MAX_PLANE_VALUE;
    }
    return values;
  });
  const sampleAnchors = (name: PlaneName, threshold: number) => {
    const indices = indicesOf(atLeast(planes[PLANE_NAMES.indexOf(name)], threshold));
    return Array.from({ length: ANCHOR_COUNT }, () =>
      indices.length > 0 ? random.pick(indices) : random.index(rows * columns),
    );
  };
  const anchors = {
    metal: sampleAnchors("implant", 1),
    bright: sampleAnchors("finderInput", BRIGHT_HU),
    dense: sampleAnchors("finderInput", MIN_SEED_HU),
    tissue: sampleAnchors("target", TISSUE_ABOVE_HU),
  };
  return { rows, columns, planes, anchors };
}
