import type { Slices } from "../formats/scan.ts";
import { USUAL_CEILING_HU } from "../metal/segmentation.ts";
import { InputError, UsageError } from "../volume/errors.ts";
import { AIR_HU, mapValues } from "../volume/image.ts";
import { quantile } from "../volume/vectors.ts";
import { getFractionInRange } from "./histogram-peaks.ts";
import { AIR_RANGE_HU, findScaleEvidence, TISSUE_RANGE_HU } from "./scale-evidence.ts";
import { sampleScan } from "./scan-samples.ts";

/** `auto` rescales only on strong evidence, `hu` never does, and a pair is the scan's values of air and soft tissue. */
export type Scale = "auto" | "hu" | readonly [air: number, tissue: number];

/** The linear map from a scan's own grey values to approximate HU, and back. */
export interface Calibration {
  toHu(grey: number): number;
  toGrey(hu: number): number;
  greyPerHu: number;
}

export interface CalibrationOptions {
  scale?: Scale;
  /** Smooths the samples, because sparse-view streaks hide the histogram's peaks. */
  isSparse?: boolean;
  /** Receives a predicate, whose subject is the scan. */
  onWarning?: (predicate: string) => void;
}

const SOFT_TISSUE_HU = 20;
/** A non-integer image that starts at zero and stays below this is attenuation, in some unit. */
const MAX_ATTENUATION = 20;
/** Fewer samples than this are too few to reject a scan. */
const MIN_SAMPLE_COUNT = 256;

export function checkScale(scale: Scale = "auto"): void {
  if (scale === "auto" || scale === "hu") return;
  if (!Array.isArray(scale) || scale.length !== 2 || !scale.every(Number.isFinite) || scale[0] >= scale[1]) {
    throw new UsageError(`--scale must be auto, hu or two numbers AIR,TISSUE with AIR below TISSUE, not "${scale}"`);
  }
}

/** Undefined if the scan is treated as HU. Throws if its values can be neither HU nor rescaled. */
export async function calibrate(
  scan: Slices,
  { scale = "auto", isSparse = false, onWarning }: CalibrationOptions = {},
): Promise<Calibration | undefined> {
  if (scale === "hu") return undefined;
  if (scale !== "auto") return createCalibration(...scale);

  const samples = await sampleScan(scan, isSparse);
  const { all, measured, unsmoothed, isDeclaredHu } = samples;
  if (isSparse && !isDeclaredHu && isAttenuation(all) && !unsmoothed.every(Number.isInteger)) {
    const water = waterAmong(all);
    onWarning?.(`is not in HU, so it is rescaled as attenuation with water at ${formatValue(water)}, and back.`);
    return createCalibration(0, water, 0);
  }
  const evidence = findScaleEvidence(samples);
  if (evidence) {
    const [air, tissue] = [evidence.air, evidence.tissue].map(formatValue);
    const peaks = `air at ${air} and soft tissue at ${tissue}`;
    if (evidence.isConclusive || !isDeclaredHu) {
      onWarning?.(`is not in HU, so it is rescaled with ${peaks}, and back; override with --scale.`);
      return createCalibration(evidence.air, evidence.tissue);
    }
    onWarning?.(`declares HU, but appears to have ${peaks}; to rescale it, pass --scale ${air},${tissue}.`);
  } else if (!isDeclaredHu && measured.length >= MIN_SAMPLE_COUNT) {
    if (getFractionInRange(measured, AIR_RANGE_HU[0], USUAL_CEILING_HU) < 0.05) {
      throw new InputError(
        "does not look like CT: its values are not HU, and have no air and soft-tissue peaks; pass --scale AIR,TISSUE",
      );
    }
    if (getFractionInRange(measured, AIR_RANGE_HU[0], TISSUE_RANGE_HU[1]) < 0.01) {
      onWarning?.(
        "is treated as HU, but has no values of air or soft tissue; if it is not HU, pass --scale AIR,TISSUE.",
      );
    }
  }
  return undefined;
}

function createCalibration(air: number, tissue: number, tissueHu = SOFT_TISSUE_HU): Calibration {
  const greyPerHu = (tissue - air) / (tissueHu - AIR_HU);
  return {
    toHu: (grey) => AIR_HU + (grey - air) / greyPerHu,
    toGrey: (hu) => air + (hu - AIR_HU) * greyPerHu,
    greyPerHu,
  };
}

const formatValue = (value: number) => `${Number(value.toPrecision(5))}`;

function isAttenuation(sorted: Float32Array): boolean {
  const [darkest, brightest] = [0.01, 0.995].map((fraction) => sorted[Math.floor(fraction * (sorted.length - 1))]);
  return brightest > 0 && brightest < MAX_ATTENUATION && Math.abs(darkest) < brightest / 4;
}

/** For attenuation without a unit: that of the object's commonest material, which then stands for water. */
export function waterAmong(smoothed: Float32Array): number {
  const brightest = quantile(smoothed, 0.995);
  const object = smoothed.filter((value) => value > brightest / 4);
  return brightest > 0 ? quantile(object, 0.3) : 1;
}

/** A corrected slice in the scan's own values. What did not change keeps its exact value. */
export function inGreyValues(
  { toHu, toGrey }: Calibration,
  grey: Float32Array,
  correctedHu: Float32Array,
): Float32Array {
  return mapValues(grey, (value, i) => (correctedHu[i] === Math.fround(toHu(value)) ? value : toGrey(correctedHu[i])));
}
