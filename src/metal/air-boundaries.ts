// Interpolation across a trace that is tangent to skin, lung or an airway smears that boundary by the trace's width.
// The original image still locates it, unless streaks hide it.

import { blur } from "../tomography/blur.ts";
import { AIR_HU, clamp, type Image, type Mask, mapValues, type Slice, withValues } from "../volume/image.ts";
import { dilate, eachNear, indicesOf } from "../volume/masks.ts";

export const AIR_BELOW_HU = -500;
const ADJACENT_AIR_MM = 5;
/** The boundary band is where the air mask, blurred by this sigma, has at least `BAND_FRACTION` of each class. */
const BAND_SIGMA_MM = 1.2;
const BAND_FRACTION = 0.1;
/** Blooming extends this far beyond the blooming mask. */
const BLOOM_MARGIN_PIXELS = 2.5;
/** Values in this range are partial volumes of air and tissue. Those outside it are one class plus noise or streaks. */
const PARTIAL_VOLUME_HU = [-950, -80] as const;
const STREAK_SIGMA_MM = 4;
const STREAK_WINDOW_HU = [-1500, 1000] as const;
/** The local streak RMS at which the original and the LI image have equal weight. */
const HALF_WEIGHT_STREAK_HU = 250;

/** Returns a copy whose masked pixels are filled inwards from their neighbors, clamped between air and water. */
export function fillFromNeighbors(image: Image, mask: Mask): Float32Array {
  const values = image.values.slice();
  const isUnknown = mask.slice();
  for (let pending = indicesOf(mask); pending.length > 0; pending = pending.filter((index) => isUnknown[index])) {
    const layer = pending.filter((index) => {
      let [sumHu, knownCount] = [0, 0];
      eachNear(image, index, 1.5, (neighbor) => {
        if (isUnknown[neighbor]) return;
        sumHu += clamp(values[neighbor], AIR_HU, 0);
        knownCount++;
      });
      values[index] = knownCount > 0 ? sumHu / knownCount : 0;
      return knownCount > 0;
    });
    if (layer.length === 0) break;
    for (const index of layer) isUnknown[index] = 0;
  }
  return values;
}

/** Whether `prior` has air within `ADJACENT_AIR_MM` of the blooming mask. */
export function isAdjacentToAir(prior: Slice, bloom: Mask): boolean {
  const { columns, values, spacingMm } = prior;
  const outline = bloom.slice();
  for (const i of indicesOf(bloom)) {
    if (bloom[i - 1] && bloom[i + 1] && bloom[i - columns] && bloom[i + columns]) outline[i] = 0;
  }
  return indicesOf(dilate(prior, outline, ADJACENT_AIR_MM / spacingMm)).some((i) => values[i] < AIR_BELOW_HU);
}

/** Returns `prior` with the air boundaries of `original`, weighted down where `original - li` shows strong streaks. */
export function refineAirBoundaries(prior: Float32Array, original: Slice, li: Float32Array, bloom: Mask): Float32Array {
  const smooth = (values: Float32Array, sigmaMm: number) =>
    blur(withValues(original, values), sigmaMm / original.spacingMm);
  const buffer = new Float32Array(prior.length);
  for (let i = 0; i < buffer.length; i++) buffer[i] = prior[i] < AIR_BELOW_HU ? 1 : 0;
  const band = mapValues(smooth(buffer, BAND_SIGMA_MM), (air) => clamp(Math.min(air, 1 - air) / BAND_FRACTION, 0, 1));

  // Within the band the difference is LI's own error, so streaks are measured beside it.
  const excluded = dilate(original, bloom, BLOOM_MARGIN_PIXELS);
  const [minHu, maxHu] = STREAK_WINDOW_HU;
  for (let i = 0; i < buffer.length; i++) {
    const streakHu = excluded[i] ? 0 : clamp(original.values[i], minHu, maxHu) - clamp(li[i], minHu, maxHu);
    buffer[i] = (1 - band[i]) * (streakHu / HALF_WEIGHT_STREAK_HU) ** 2;
  }
  const streakPower = smooth(buffer, STREAK_SIGMA_MM);

  const filled = fillFromNeighbors(original, excluded);
  const [airHu, tissueHu] = PARTIAL_VOLUME_HU;
  const refined = prior.slice();
  for (let i = 0; i < refined.length; i++) {
    if (band[i] === 0 || prior[i] > 0) continue;
    const boundaryHu = AIR_HU * clamp((tissueHu - filled[i]) / (tissueHu - airHu), 0, 1);
    refined[i] += (band[i] / (1 + streakPower[i] ** 2)) * (boundaryHu - prior[i]);
  }
  return refined;
}
