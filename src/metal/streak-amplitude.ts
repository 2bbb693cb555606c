import { blur } from "../tomography/blur.ts";
import { AIR_HU, type Image, type Mask, mapValues, withValues } from "../volume/image.ts";
import { dilate } from "../volume/masks.ts";
import { extremes, product } from "../volume/vectors.ts";

/** In pixels. The implant's own partial-volume rim lies within this margin. */
const RIM_MARGIN = 3;
const NOISE_SIGMA = 1;
const WINDOW_SIGMA = 5;

/** The highest local RMS, in HU, of what a correction removed beyond the implant's rim, without its pixel noise. */
export function measureStreakAmplitude(original: Image, corrected: Float32Array, implant: Mask): number {
  const rim = dilate(original, implant, RIM_MARGIN);
  const removed = mapValues(original.values, (hu, i) =>
    rim[i] ? 0 : Math.max(hu, AIR_HU) - Math.max(corrected[i], AIR_HU),
  );
  const smooth = blur(withValues(original, removed), NOISE_SIGMA);
  return Math.sqrt(extremes(blur(withValues(original, product(smooth, smooth)), WINDOW_SIGMA))[1]);
}
