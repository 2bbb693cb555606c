import type { Image, Mask } from "../volume/image.ts";
import { dilate, eachNear, maskWhere } from "../volume/masks.ts";

/** One slice three ways, in HU as stored, and the metal behind them. */
export interface LabelImages {
  artifact: Image;
  truth: Float32Array;
  /** What an artifact-free scan with the implants would show. */
  ideal: Float32Array;
  /** The implants' part of `ideal`, before clipping. */
  idealExcess: Float32Array;
  /** The fraction of each pixel that is metal. */
  fill: Float32Array;
}

const RIM_MARGIN_HU = 500;
const MIN_FILLED_HU = 2500;
/** An implant that rises less than this above the tissue has no bloom. */
const FAINT_EXCESS_HU = 3000;
const PEAK_RADIUS = 3;
/** The lowest saturation value that indicates metal. */
const MIN_CORE_HU = 1900;
const RIM_RADIUS = 3;

/** Whether the input is nearer to `ideal` than `truth` is, or the pixel is half filled and bright. */
function isInIdealImplant({ artifact, truth, ideal, fill }: LabelImages, index: number): boolean {
  const isNearer =
    Math.abs(artifact.values[index] - ideal[index]) + RIM_MARGIN_HU < Math.abs(truth[index] - ideal[index]);
  return isNearer || (fill[index] >= 0.5 && ideal[index] >= MIN_FILLED_HU);
}

/**
 * On clipped data the true extent cannot be known, and a shrunken outline looks like a broken implant. There the
 * implant is its whole saturated area and its partial-volume rim, without the streaks.
 */
export function labelClippedImplant(images: LabelImages, saturationHu: number): Mask {
  return maskWhere(images.idealExcess, (excess, i) => {
    if (excess >= RIM_MARGIN_HU && images.artifact.values[i] >= saturationHu) return true;
    return excess > 0 && isInIdealImplant(images, i);
  });
}

/** The true extent, at half the maximum. The bloom is artifact. */
export function labelUnclippedImplant(images: LabelImages): Mask {
  const { artifact, idealExcess, fill } = images;
  return maskWhere(idealExcess, (excess, i) => {
    if (fill[i] >= 0.5) return true;
    if (excess < RIM_MARGIN_HU) return false;
    let peak = 0;
    eachNear(artifact, i, PEAK_RADIUS, (near) => {
      peak = Math.max(peak, idealExcess[near]);
    });
    return peak < FAINT_EXCESS_HU ? isInIdealImplant(images, i) : excess >= peak / 2;
  });
}

/** Keeps what lies within a rim's width of bright metal. The rest only grazes the slice, and never reaches a threshold. */
export function removeFaintRegions({ artifact, idealExcess }: LabelImages, label: Mask): Mask {
  const core = maskWhere(
    label,
    (isImplant, i) => isImplant === 1 && Math.min(idealExcess[i], artifact.values[i]) >= MIN_CORE_HU,
  );
  return dilate(artifact, core, RIM_RADIUS).map((isNear, i) => isNear & label[i]);
}
