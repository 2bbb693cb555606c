import type { Image } from "../volume/image.ts";
import { LOWEST_CEILING_HU, MIN_SEED_HU, USUAL_CEILING_HU } from "./segmentation.ts";

/** Below this, cortical bone saturates too, so saturation does not indicate metal. */
export const MIN_SATURATION_HU = 1900;

/** The plateau at the maximum is compared with the values within this distance below it. */
const HISTOGRAM_RANGE_HU = 200;
const MIN_PLATEAU_COUNT = 8;
/** Nearest-neighbour resampling repeats every value equally often; clipping repeats only the maximum. */
const MIN_PLATEAU_RATIO = 2.5;

/** Finds the value at which a scan is clipped, from the slices added so far. */
export class SaturationEstimator {
  private maxHu = -Infinity;
  private readonly counts = new Map<number, number>();
  private isDeclaredLimit = false;
  private hasNoise = false;

  /** `peakHu` is the image's maximum; `maxStorableHu` is the highest value that its file can encode. */
  add(image: Image, peakHu: number, maxStorableHu?: number): void {
    if (peakHu > this.maxHu) {
      [this.maxHu, this.isDeclaredLimit, this.hasNoise] = [peakHu, false, false];
      for (const hu of this.counts.keys()) if (hu < peakHu - HISTOGRAM_RANGE_HU) this.counts.delete(hu);
    }
    const minHu = this.maxHu - HISTOGRAM_RANGE_HU;
    if (peakHu < Math.max(minHu, MIN_SEED_HU)) return;
    const { values } = image;
    for (let i = 0; i < values.length; i++) {
      if (values[i] < minHu) continue;
      // Integer bins bound the histogram's size for floating-point data.
      const bin = values[i] === this.maxHu ? values[i] : Math.ceil(values[i]) - 1;
      this.counts.set(bin, (this.counts.get(bin) ?? 0) + 1);
    }
    if (peakHu < this.maxHu) return;
    this.isDeclaredLimit ||= peakHu === maxStorableHu;
    this.hasNoise ||= !isPiecewiseConstant(values);
  }

  /** Undefined if the scan is not clipped. */
  get saturationHu(): number | undefined {
    const { maxHu, counts } = this;
    if (maxHu === LOWEST_CEILING_HU || maxHu === USUAL_CEILING_HU) return maxHu;
    const plateauCount = counts.get(maxHu) ?? 0;
    // With a rescale slope for each slice, one voxel reaches the declared limit without any clipping.
    if (this.isDeclaredLimit && plateauCount > 1) return maxHu;
    if (!this.hasNoise || plateauCount < MIN_PLATEAU_COUNT) return undefined;
    const isPlateau = [...counts].every(([hu, count]) => hu === maxHu || plateauCount >= MIN_PLATEAU_RATIO * count);
    return isPlateau ? maxHu : undefined;
  }
}

/** In a noise-free phantom every material is a plateau, so one at the maximum does not indicate clipping. */
function isPiecewiseConstant(values: Float32Array): boolean {
  let [tissueCount, repeatCount] = [0, 0];
  for (let i = 1; i < values.length; i++) {
    if (Math.abs(values[i]) > 500) continue;
    tissueCount++;
    if (values[i] === values[i - 1]) repeatCount++;
  }
  return repeatCount > 0.75 * tissueCount;
}
