import type { Network } from "../nn/model-file.ts";
import { AIR_HU, type Mask, mapValues, type Slice, withValues } from "../volume/image.ts";
import { maskWhere, replaced } from "../volume/masks.ts";
import { findPadding, type PaddingRange } from "../volume/padding.ts";
import { GENERATOR_METHODS, runGenerator } from "./generator.ts";
import { correctGuided, findMetalByNetwork, type GuidedResult, type MetalCandidates } from "./guided.ts";
import { Inpainting, type Measurement } from "./inpainting.ts";
import { type Metal, metalFromMask, segmentSeeds } from "./segmentation.ts";
import { trackMetal } from "./tracking.ts";

export const METAL_METHODS = ["guided", ...GENERATOR_METHODS, "nmar", "li"] as const;
export type MetalMethod = (typeof METAL_METHODS)[number];
export type ClassicalMethod = "li" | "nmar";

export const isClassical = (method?: string) => method === "li" || method === "nmar";

/** `N` is the network, or whatever stands for it on the way to a worker. */
export type MetalCorrector<N = Network> =
  { method: ClassicalMethod } | { method: Exclude<MetalMethod, ClassicalMethod>; network: N };

export interface SliceFacts {
  /** Where the metal is, if it is known. */
  mask?: Mask;
  /** The seeds that tracking found in the volume. Without these or a mask, the slice is searched alone. */
  candidates?: MetalCandidates;
  padding?: PaddingRange;
  measured?: Measurement;
}

export interface CorrectedSlice {
  values: Float32Array;
  /** Undefined if the slice has none. */
  implant?: Mask;
  /** The predicted standard deviation of each pixel's error in HU, if the model has that output; 0 where kept. */
  deviation?: Float32Array;
}

/** What every method shares: the implant and the padding come back as they were, and a slice without metal whole. */
export async function correctMetal(
  corrector: MetalCorrector,
  padded: Slice,
  facts: SliceFacts = {},
): Promise<CorrectedSlice> {
  const padding = findPadding(padded, facts.padding);
  const slice = withValues(padded, replaced(padded.values, padding, AIR_HU));
  const { mask, measured } = facts;
  const candidates = mask ? undefined : (facts.candidates ?? (await findCandidates([slice], 1, corrector))[0]);
  const metal = mask ? metalFromMask(slice, mask) : await segmentMetal(slice, corrector, candidates);
  if (!metal) return { values: padded.values.slice() };

  const { values, deviation } = await apply(corrector, slice, metal, measured);
  // The scanner cannot record more, and a higher value would hide the saturation from a second run.
  const maxHu = candidates?.saturationHu ?? Infinity;
  const isKept = maskWhere(padding, (isPadding, i) => isPadding === 1 || metal.implant[i] === 1);
  return {
    values: mapValues(values, (hu, i) => (isKept[i] ? padded.values[i] : Math.min(hu, maxHu))),
    implant: metal.implant,
    deviation: deviation && replaced(deviation, isKept, 0),
  };
}

export const hasFinder = ({ method }: { method: MetalMethod }) => method === "guided";

/** Tracks metal through neighbouring `slices` that are in memory. */
export function findCandidates(slices: Slice[], sliceSpacingMm: number, corrector: { method: MetalMethod }) {
  return trackMetal(slices, sliceSpacingMm, { hasFinder: hasFinder(corrector) });
}

export async function segmentMetal(
  slice: Slice,
  corrector: MetalCorrector,
  candidates?: MetalCandidates,
): Promise<Metal | undefined> {
  if (!candidates) return undefined;
  return corrector.method === "guided"
    ? findMetalByNetwork(corrector.network, slice, candidates)
    : segmentSeeds(slice, candidates.seeds);
}

async function apply(
  corrector: MetalCorrector,
  slice: Slice,
  metal: Metal,
  measured?: Measurement,
): Promise<GuidedResult> {
  if (!("network" in corrector)) return { values: new Inpainting(slice, metal, measured)[corrector.method]() };
  const { method, network } = corrector;
  if (method !== "guided") return { values: await runGenerator(network, slice, metal) };
  return correctGuided(network, slice, metal, measured);
}
