// Whether a scan's histogram shows that its values are not HU. A crop in HU can have any two peaks (lung and liver,
// fat and muscle, brain and skull), so the peaks must also have the shape and extent of a body surrounded by air.

import { findPeaks, getFractionInRange, type Peaks } from "./histogram-peaks.ts";
import type { ScanSamples } from "./scan-samples.ts";

export interface ScaleEvidence {
  air: number;
  tissue: number;
  /** False if an object in HU, such as a phantom of uncommon materials, could have these peaks too. */
  isConclusive: boolean;
}

/** In HU: air and well-inflated lung; fat to contrast-enhanced organs. */
export const AIR_RANGE_HU = [-1100, -850] as const;
export const TISSUE_RANGE_HU = [-180, 260] as const;
/** Lung, and a table's foam, stay below this. */
const MAX_AERATED_HU = -520;
/** From air to fat, in a noisy scan. */
const MIN_PEAK_GAP_HU = 780;
/** No large uniform organ exceeds this. */
const MAX_ORGAN_HU = 600;
/** Larger than the cross-section of a vessel, or of the skull within a crop. */
const MIN_TISSUE_AREA_MM2 = 1500;

const isInRange = (value: number, [min, max]: readonly [number, number]) => value >= min && value <= max;

/** The stored values of air and soft tissue, or undefined if the scan may be in HU. */
export function findScaleEvidence(samples: ScanSamples): ScaleEvidence | undefined {
  // The constant corner regions count as air only if the other values have no usable air peak.
  for (const sorted of [samples.measured, samples.all]) {
    const peaks = findPeaks(sorted);
    if (!peaks || isPaddingPeak(peaks, samples)) continue;
    const { low, high } = peaks;
    const [isAirInHu, isTissueInHu] = [isInRange(low, AIR_RANGE_HU), isInRange(high, TISSUE_RANGE_HU)];
    if (isAirInHu && (high < MAX_AERATED_HU || (isTissueInHu && high - low >= MIN_PEAK_GAP_HU))) return undefined;

    const shape = measurePeakShape(peaks, sorted, samples);
    const isLarge = shape.tissueAreaMm2 >= MIN_TISSUE_AREA_MM2;
    const isDistinct = shape.borderAir >= 0.9 && shape.tissue >= 0.2 && shape.valleyRatio <= 0.15;
    const isOutsideHu =
      high < AIR_RANGE_HU[0] || low > TISSUE_RANGE_HU[1] || (low > AIR_RANGE_HU[1] && high > MAX_ORGAN_HU);
    if (isOutsideHu && shape.air >= 0.04 && shape.belowAir < 0.05 && (isLarge || isDistinct)) {
      return { air: low, tissue: high, isConclusive: true };
    }
    // Lungs surround most of the mediastinum, but not all of it.
    const isBodyInAir =
      shape.borderAir >= (isTissueInHu ? 0.9 : 0.75) &&
      shape.air >= 0.1 &&
      shape.belowAir < 0.02 &&
      shape.valleyRatio <= 0.25;
    if (isBodyInAir && isLarge && shape.tissue >= 0.15 && isInRange(shape.boneRatio, [0.02, 0.5])) {
      return { air: low, tissue: high, isConclusive: false };
    }
  }
  return undefined;
}

/** Air blends into tissue through partial-volume values. Padding below air has a gap above it. */
function isPaddingPeak({ low, high }: Peaks, { unsmoothed }: ScanSamples): boolean {
  const gap = high - low;
  return low < AIR_RANGE_HU[0] && getFractionInRange(unsmoothed, low + 0.02 * gap, low + 0.25 * gap) < 0.002;
}

/** Fractions of the samples, and ratios to the tissue fraction. None depends on the scan's offset or gain. */
function measurePeakShape({ low, high }: Peaks, sorted: Float32Array, { border, sampleAreaMm2 }: ScanSamples) {
  // Levels run from 0 at the air peak to 1 at the tissue peak.
  const getFraction = (from: number, to: number, values = sorted) =>
    getFractionInRange(values, low + from * (high - low), low + to * (high - low));
  const tissue = getFraction(0.8, 1.2);
  return {
    tissue,
    air: getFraction(-0.1, 0.1),
    belowAir: getFraction(-Infinity, -0.3),
    borderAir: getFraction(-Infinity, 0.3, border),
    valleyRatio: getFraction(0.3, 0.65) / tissue,
    boneRatio: getFraction(1.4, Infinity) / tissue,
    tissueAreaMm2: tissue * sorted.length * sampleAreaMm2,
  };
}
