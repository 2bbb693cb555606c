import type { ModelFacts, Network } from "../nn/model-file.ts";
import {
  cut,
  type Image,
  MAX_RIM_SATURATION_HU,
  type Mask,
  mapValues,
  type Slice,
  withValues,
} from "../volume/image.ts";
import { atLeast, components, indicesOf, replaced } from "../volume/masks.ts";
import { extremes, scaled } from "../volume/vectors.ts";
import { GUIDES, type Guides } from "./guided-networks.ts";
import { Inpainting, type Measurement } from "./inpainting.ts";
import { completeOutline } from "./outline-completion.ts";
import { LOWEST_CEILING_HU, type Metal, metalFromMask, USUAL_CEILING_HU } from "./segmentation.ts";
import { measureStreakAmplitude } from "./streak-amplitude.ts";
import { withTextureRestored } from "./texture.ts";

/** One file holds both networks. The one that is not wanted is given a single pixel. */
const IDLE: Image = { rows: 1, columns: 1, values: new Float32Array(1) };

/** About how far the finder looks, in pixels, and a multiple of its coarsest level's. */
const FINDER_REACH = 48;
const NOT_METAL_LOG_ODDS = -100;
const SUSPECT_LOG_ODDS = -2;
const MIN_CLIPPED_FRACTION = 1 / 3;
const MIN_STREAK_HU = 20;

export interface MetalCandidates {
  /** Bright pixels that may be metal. An outline without one is discarded. */
  seeds: Mask;
  /** Undefined if the scan is not clipped. */
  saturationHu?: number;
}

export interface GuidedResult {
  values: Float32Array;
  /** The predicted standard deviation of each pixel's error in HU, if the model has that output. */
  deviation?: Float32Array;
}

export const hasUncertainty = ({ network }: ModelFacts) => network.uncertainty === true;

/** The finder's input. A low saturation value is raised to the usual one, by which the finder recognises clipping. */
export function toFinderInput(values: Float32Array, saturationHu = Infinity): Float32Array {
  return saturationHu < LOWEST_CEILING_HU ? replaced(values, atLeast(values, saturationHu), USUAL_CEILING_HU) : values;
}

/** Tells implants from enamel, contrast and bright streaks, and finds their edges inside the bloom. */
export async function findMetalByNetwork(
  network: Network,
  image: Slice,
  { seeds, saturationHu }: MetalCandidates,
): Promise<Metal | undefined> {
  if (!seeds.includes(1)) return undefined;
  const logOdds = await computeLogOdds(network, withValues(image, toFinderInput(image.values, saturationHu)), seeds);
  const findSeededParts = (threshold: number) =>
    components(image, atLeast(logOdds, threshold)).filter((part) => part.some((i) => seeds[i]));
  const marked = new Uint8Array(logOdds.length);
  for (const i of findSeededParts(0).flat()) marked[i] = 1;
  // Clipping hides an implant's size. Where the finder is unsure of every pixel, it must not shrink to a dot.
  const [, ceiling] = extremes(image.values);
  for (const part of components(image, atLeast(image.values, ceiling))) {
    if (!part.some((i) => marked[i])) continue;
    const likeliest = part.sort((a, b) => logOdds[b] - logOdds[a]);
    for (const i of likeliest.slice(0, Math.round(MIN_CLIPPED_FRACTION * part.length))) marked[i] = 1;
  }
  const metal = metalFromMask(image, completeOutline(image, marked, logOdds, saturationHu));
  if (!metal) return undefined;
  // A ray through metal that was missed does more harm than a good ray replaced, so what may be metal is traced too.
  // On unclipped data, a suspect region away from the implant is usually enamel.
  for (const part of findSeededParts(SUSPECT_LOG_ODDS)) {
    if (saturationHu !== undefined || part.some((i) => metal.implant[i])) for (const i of part) metal.bloom[i] = 1;
  }
  return metal;
}

/** Runs the finder on the seeds' bounding box alone. */
async function computeLogOdds(network: Network, image: Image, seeds: Mask): Promise<Float32Array> {
  const bright = indicesOf(seeds);
  const span = (places: Float32Array, size: number) => {
    const [first, last] = extremes(places);
    const start = Math.max(0, FINDER_REACH * (Math.floor(first / FINDER_REACH) - 1));
    return [start, Math.min(size, FINDER_REACH * (Math.ceil(last / FINDER_REACH) + 1)) - start];
  };
  const [top, rows] = span(
    mapValues(bright, (i) => Math.floor(i / image.columns)),
    image.rows,
  );
  const [left, columns] = span(
    mapValues(bright, (i) => i % image.columns),
    image.columns,
  );
  const part = cut(image, top, left, rows, columns, 0);
  const { logOdds } = await network.runAll({ image: [part], guides: GUIDES.map(() => IDLE) });
  return cut(withValues(part, logOdds), -top, -left, image.rows, image.columns, NOT_METAL_LOG_ODDS).values;
}

/** What the refiner sees in both passes. Its `bloom` is lowered by a half where the projections were measured. */
export function fixedGuides(slice: Slice, metal: Metal, isMeasured: boolean): Pick<Guides, "original" | "bloom"> {
  return { original: slice.values, bloom: scaled(new Float32Array(metal.bloom), 1, isMeasured ? -0.5 : 0) };
}

/** The first pass starts from NMAR. The second starts from the first's result, which is also its NMAR's prior. */
export async function guidesByPass(
  network: Network,
  slice: Slice,
  metal: Metal,
  measured?: Measurement,
): Promise<[Guides, Guides]> {
  const inpainting = new Inpainting(slice, metal, measured);
  const fixed = fixedGuides(slice, metal, measured !== undefined);
  const start = inpainting.nmar();
  const first = { ...fixed, estimate: start, nmar: start, alternative: inpainting.li() };
  const { values: estimate } = await refine(network, slice, first);
  const { nmar, hardening } = inpainting.guidedBy(estimate);
  return [first, { ...fixed, estimate, nmar, alternative: hardening }];
}

export async function refine(network: Network, slice: Slice, guides: Guides): Promise<GuidedResult> {
  const channels = GUIDES.map((name) => withValues(slice, guides[name]));
  const { output, deviation } = await network.runAll({ image: [IDLE], guides: channels });
  return { values: output, deviation };
}

/** Both passes. The caller restores the implant. */
export async function correctGuided(
  network: Network,
  slice: Slice,
  metal: Metal,
  measured?: Measurement,
): Promise<GuidedResult> {
  const [, secondPass] = await guidesByPass(network, slice, metal, measured);
  const { values, deviation } = await refine(network, slice, secondPass);
  // Around an object that casts no streaks, such as contrast or a corrected implant, a change could only reshape it.
  const keepsRim = extremes(slice.values)[1] <= MAX_RIM_SATURATION_HU;
  if (keepsRim && measureStreakAmplitude(slice, values, metal.implant) < MIN_STREAK_HU) {
    return { values: slice.values, deviation: deviation?.fill(0) };
  }
  return { values: withTextureRestored(slice, values, metal.bloom), deviation };
}
