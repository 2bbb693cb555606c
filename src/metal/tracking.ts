// Hysteresis thresholding across slices: a region that reaches the threshold is metal, and so is a dimmer one that is
// connected to it through neighbouring slices.

import { clamp, type Image, type Slice } from "../volume/image.ts";
import { eachNear } from "../volume/masks.ts";
import { type PaddingRange, withoutPadding } from "../volume/padding.ts";
import type { MetalCandidates } from "./guided.ts";
import { MIN_SATURATION_HU, SaturationEstimator } from "./saturation.ts";
import {
  type BrightRegion,
  findBrightRegions,
  getThresholds,
  LOWEST_CEILING_HU,
  MIN_SEED_HU,
  type Thresholds,
} from "./segmentation.ts";

/** The axial slices of a scan, in HU. Reads are fastest in ascending order. */
export interface AxialStack {
  sliceCount: number;
  sliceSpacingMm: number;
  /** True if the values were rescaled from the scan's own, so that they only approximate HU. */
  isRescaled?: boolean;
  /** `maxStorableHu` is the highest value that the file can encode, if it declares one. */
  readSlice(index: number): Promise<{ slice: Slice; padding?: PaddingRange; maxStorableHu?: number }>;
}

export interface TrackingOptions {
  /** A region that reaches this is metal. By default 3071 HU, or the saturation value if that is lower. */
  thresholdHu?: number;
  /** True if a network classifies the seeds, so that every bright pixel in a slice with metal may be one. */
  hasFinder?: boolean;
}

export interface TrackedSlice {
  /** Undefined if the slice has no metal. */
  candidates?: MetalCandidates;
  peakHu: number;
  thresholds: Thresholds;
}

interface WindowEntry {
  /** Released once the slice has been tracked. */
  slice?: Slice;
  peakHu: number;
  regions: BrightRegion[];
  /** The `Thresholds.metalHu` that `regions` were found with. */
  metalHu?: number;
}

/** An implant is followed through this many slices from the nearest one in which it reaches the threshold. */
const MAX_FOLLOW_SLICES = 32;
/** Shortens the look-ahead for very large slices. */
const MAX_WINDOW_VOXELS = 2 ** 25;
/** The in-plane shift allowed between slices is the slice spacing, up to this. */
const MAX_SHIFT_MM = 5;

/** Finds the metal seeds of each slice of a stack, and keeps only a bounded window of slices in memory. */
export class MetalTracker {
  private readonly saturation = new SaturationEstimator();
  private readonly window = new Map<number, WindowEntry>();
  private readCount = 0;
  private previousCall: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly stack: AxialStack,
    private readonly options: TrackingOptions = {},
  ) {}

  /** Of the slices read so far; undefined if they are not clipped. */
  get saturationHu(): number | undefined {
    return this.saturation.saturationHu;
  }

  /** Must be called once for each `index`, in ascending order. Calls may overlap. */
  trackSlice(index: number): Promise<TrackedSlice> {
    const result = this.previousCall.then(() => this.findSeeds(index));
    this.previousCall = result;
    return result;
  }

  private async findSeeds(index: number): Promise<TrackedSlice> {
    const { thresholdHu, hasFinder } = this.options;
    await this.readThrough(index);
    const entry = this.window.get(index) as WindowEntry;
    const { peakHu } = entry;
    const slice = entry.slice as Slice;
    const depth = clamp(Math.floor(MAX_WINDOW_VOXELS / slice.values.length), 1, MAX_FOLLOW_SLICES);
    if (peakHu >= Math.min(MIN_SEED_HU, thresholdHu ?? Infinity)) await this.readThrough(index + depth);

    const { saturationHu } = this;
    // A cone-beam scanner's grey values often saturate sooner, and their scale is only an estimate.
    const minSaturationHu = this.stack.isRescaled ? MIN_SEED_HU : MIN_SATURATION_HU;
    const indicatesMetal = saturationHu && saturationHu >= minSaturationHu && saturationHu < LOWEST_CEILING_HU;
    const thresholds = getThresholds(thresholdHu ?? (indicatesMetal ? saturationHu : undefined));

    // Most slices are far from any metal, and skip the search for regions.
    const minMetalHu = Math.min(thresholds.metalHu, LOWEST_CEILING_HU);
    const isNearMetal = [...this.window.values()].some((neighbour) => neighbour.peakHu >= minMetalHu);
    const regions = isNearMetal ? this.getRegions(index, thresholds) : [];
    const seedsAllBright = hasFinder && thresholdHu === undefined && regions.some(({ isMetal }) => isMetal);
    const seedRegions = regions.filter(
      (region) =>
        region.isMetal ||
        (seedsAllBright && region.peakHu >= thresholds.seedHu) ||
        (region.isIsolated && [-1, 1].some((step) => this.leadsToMetal(region, slice, index, step, depth, thresholds))),
    );
    entry.slice = undefined;
    this.window.delete(index - depth);
    if (seedRegions.length === 0) return { peakHu, thresholds };
    const seeds = new Uint8Array(slice.values.length);
    for (const { indices } of seedRegions) for (const i of indices) seeds[i] = 1;
    return { candidates: { seeds, saturationHu }, peakHu, thresholds };
  }

  private async readThrough(lastIndex: number): Promise<void> {
    for (; this.readCount <= Math.min(lastIndex, this.stack.sliceCount - 1); this.readCount++) {
      const { slice: padded, padding, maxStorableHu } = await this.stack.readSlice(this.readCount);
      const slice = mayHaveBrightPadding(padded, padding) ? withoutPadding(padded, padding) : padded;
      const peakHu = getMax(slice.values);
      this.saturation.add(slice, peakHu, maxStorableHu);
      this.window.set(this.readCount, { slice, peakHu, regions: [] });
    }
  }

  private getRegions(index: number, thresholds: Thresholds): BrightRegion[] {
    const entry = this.window.get(index);
    if (!entry) return [];
    // The thresholds change when a later slice reveals the saturation value.
    if (entry.slice && entry.metalHu !== thresholds.metalHu) {
      entry.metalHu = thresholds.metalHu;
      entry.regions = entry.peakHu < thresholds.followHu ? [] : findBrightRegions(entry.slice, thresholds);
    }
    return entry.regions;
  }

  /** Whether a chain of isolated regions, one slice apart in the direction `step`, joins `start` to metal. */
  private leadsToMetal(
    start: BrightRegion,
    slice: Slice,
    index: number,
    step: number,
    depth: number,
    thresholds: Thresholds,
  ): boolean {
    const shiftPixels = Math.max(1.5, Math.min(this.stack.sliceSpacingMm, MAX_SHIFT_MM) / slice.spacingMm);
    let frontier = [start];
    for (let distance = 1; distance <= depth && frontier.length > 0; distance++) {
      const regions = this.getRegions(index + step * distance, thresholds).filter(
        ({ isMetal, isIsolated }) => isMetal || isIsolated,
      );
      if (regions.length === 0) return false;
      const reach = new Set<number>();
      for (const { indices } of frontier) for (const i of indices) eachNear(slice, i, shiftPixels, (k) => reach.add(k));
      frontier = regions.filter(({ indices }) => indices.some((i) => reach.has(i)));
      if (frontier.some(({ isMetal }) => isMetal)) return true;
    }
    return false;
  }
}

function getMax(values: Float32Array): number {
  let max = values[0];
  for (let i = 1; i < values.length; i++) if (values[i] > max) max = values[i];
  return max;
}

/** Padding is usually dark, and is then not worth the search. */
function mayHaveBrightPadding({ columns, values }: Image, declared?: PaddingRange): boolean {
  const corners = [0, columns - 1, values.length - columns, values.length - 1].map((i) => values[i]);
  return Math.max(...corners, declared?.[1] ?? -Infinity) >= MIN_SEED_HU;
}

/** The candidates of each of `slices`, which are neighbours and already in memory. */
export async function trackMetal(
  slices: Slice[],
  sliceSpacingMm: number,
  options: TrackingOptions,
): Promise<(MetalCandidates | undefined)[]> {
  const readSlice = async (index: number) => ({ slice: slices[index] });
  const tracker = new MetalTracker({ sliceCount: slices.length, sliceSpacingMm, readSlice }, options);
  return Promise.all(slices.map(async (_, index) => (await tracker.trackSlice(index)).candidates));
}
