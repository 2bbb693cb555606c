import type { Image, Mask, Slice } from "../volume/image.ts";
import { atLeast, components, dilate, eachNear, flood, indicesOf } from "../volume/masks.ts";
import { getMaxAt } from "../volume/vectors.ts";

export interface Metal {
  /** The implant's true extent. A correction gives these voxels back as they were. */
  implant: Mask;
  /** The implant and the glare around it, which holds nothing worth keeping. */
  bloom: Mask;
}

export const BRIGHT_HU = 2500;
/** The values at which scanners clip. */
export const LOWEST_CEILING_HU = 2976;
export const USUAL_CEILING_HU = 3071;
/** Bloom is compared with the brightest pixel this near. Further off, that may be another, denser implant. */
const PEAK_RADIUS = 4;
/** The finder is trained on seeds from this value up. */
export const MIN_SEED_HU = 1500;
/** Of the metal threshold: how dim an implant may be in a neighbouring slice. */
const FOLLOW_RATIO = 0.6;
/** An isolated region's area at half its peak is at most this multiple of its own area, plus the margin. */
const ISOLATION_AREA_RATIO = 2;
const ISOLATION_MARGIN_MM2 = 20;

export interface Thresholds {
  /** A region that reaches this is metal. */
  metalHu: number;
  /** A region's extent is what reaches this. */
  seedHu: number;
  /** The extent of a region that stays below `seedHu`, and can only continue an implant. */
  followHu: number;
  /** If true, a plateau from 2976 HU up is metal too. */
  isDefault: boolean;
}

export function getThresholds(thresholdHu?: number): Thresholds {
  const metalHu = thresholdHu ?? USUAL_CEILING_HU;
  const limit = (hu: number) => Math.min(metalHu, Math.max(MIN_SEED_HU, hu));
  return {
    metalHu,
    seedHu: limit((BRIGHT_HU * metalHu) / USUAL_CEILING_HU),
    followHu: limit(FOLLOW_RATIO * metalHu),
    isDefault: thresholdHu === undefined,
  };
}

export interface BrightRegion {
  indices: number[];
  peakHu: number;
  isMetal: boolean;
  /** True if it is not metal by itself, but stands out as metal does. Enamel and bone border on dense tissue. */
  isIsolated: boolean;
}

function isMetalRegion(values: Float32Array, indices: number[], { metalHu, isDefault }: Thresholds): boolean {
  const peak = getMaxAt(values, indices);
  if (peak >= metalHu) return true;
  // Enamel can come close to the ceiling. Metal passes it, or is clipped to one value.
  if (!isDefault || peak < LOWEST_CEILING_HU) return false;
  return peak === LOWEST_CEILING_HU || indices.filter((i) => values[i] === peak).length > 2;
}

/** The connected regions that are metal, or that may continue an implant from a neighbouring slice. */
export function findBrightRegions(slice: Slice, thresholds: Thresholds): BrightRegion[] {
  const { values, spacingMm } = slice;
  const { seedHu, followHu } = thresholds;
  const visited = new Uint8Array(values.length);
  // Clears `visited` again, so that no region needs a mask of its own.
  const growRegion = (start: number[], minHu: number, maxCount = Infinity) => {
    let count = 0;
    const indices = flood(slice, start, (i) => values[i] >= minHu && count++ <= maxCount, visited);
    for (const i of indices) visited[i] = 0;
    return indices;
  };
  const splitRegion = (indices: number[]) => {
    const remaining = new Set(indices.filter((i) => values[i] >= seedHu));
    const parts: number[][] = [];
    for (const start of remaining) {
      parts.push(growRegion([start], seedHu));
      for (const i of parts[parts.length - 1]) remaining.delete(i);
    }
    return parts.length > 0 ? parts : [indices];
  };
  return components(slice, atLeast(values, followHu))
    .flatMap(splitRegion)
    .map((indices) => {
      const [peakHu, isMetal] = [getMaxAt(values, indices), isMetalRegion(values, indices, thresholds)];
      const maxCount = ISOLATION_AREA_RATIO * indices.length + ISOLATION_MARGIN_MM2 / spacingMm ** 2;
      const isIsolated = !isMetal && growRegion(indices, peakHu / 2, maxCount).length <= maxCount;
      return { indices, peakHu, isMetal, isIsolated };
    });
}

/** Finds metal in one image by its brightness, at the default thresholds; undefined if there is none. */
export function findMetal(image: Image): Metal | undefined {
  const { values } = image;
  const seeds = new Uint8Array(values.length);
  for (const indices of components(image, atLeast(values, BRIGHT_HU))) {
    if (isMetalRegion(values, indices, getThresholds())) for (const i of indices) seeds[i] = 1;
  }
  return segmentSeeds(image, seeds);
}

/** Separates the bright pixels of `seeds` into implant and bloom; undefined if there are none. */
export function segmentSeeds(image: Image, seeds: Mask): Metal | undefined {
  if (!seeds.includes(1)) return undefined;
  const { values } = image;
  const implant = new Uint8Array(values.length);
  const bright = new Uint8Array(values.length);
  for (const index of indicesOf(seeds)) {
    let peak = 0;
    eachNear(image, index, PEAK_RADIUS, (near) => {
      peak = Math.max(peak, values[near]);
    });
    bright[index] = 1;
    // Half the maximum is the true edge. Clipped data hides the maximum, so there all that is bright is kept.
    if (values[index] >= 0.45 * peak) implant[index] = 1;
  }
  for (const index of indicesOf(dilate(image, implant, 1))) bright[index] = 1;
  return { implant, bloom: bright };
}

/** Metal as the user outlined it. */
export function metalFromMask(image: Image, implant: Mask): Metal | undefined {
  return implant.includes(1) ? { implant, bloom: dilate(image, implant, 1.5) } : undefined;
}

/** A fast necessary condition for `findMetal` to find any. */
export function mayHoldMetal(hu: Float32Array): boolean {
  for (let i = 0; i < hu.length; i++) if (hu[i] >= LOWEST_CEILING_HU) return true;
  return false;
}
