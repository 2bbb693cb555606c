// The finder decides pixel by pixel, and a pixel that it misses becomes a notch or a hole that looks like damage.

import { type Image, MAX_RIM_SATURATION_HU, type Mask, type Slice } from "../volume/image.ts";
import { components, dilate, eachNear, flood, indicesOf } from "../volume/masks.ts";
import { getMaxAt } from "../volume/vectors.ts";
import { BRIGHT_HU } from "./segmentation.ts";

const NEARLY_SATURATED_FRACTION = 0.8;
const MIN_CRACK_HU = 1500;
/** Above this, the finder is sure that a region is metal and not enamel. */
const CONFIDENT_LOG_ODDS = 5;
/** An unsure outline does not grow if it is less than this fraction of its half-maximum region. */
const MIN_MARKED_FRACTION = 1 / 3;
/** Only dental cone-beam scans, whose pixels are this fine, show enamel as bright as metal. */
const MAX_DENTAL_SPACING_MM = 0.4;
const ENAMEL_RIM = { radius: 3, minHu: 1000 };

/** The implant, from the pixels that the finder marked and the values around them. */
export function completeOutline(image: Slice, marked: Mask, logOdds: Float32Array, saturationHu?: number): Mask {
  const implant = saturationHu === undefined ? growToHalfMaximum(image, marked, logOdds) : marked.slice();
  const nearlySaturatedHu = NEARLY_SATURATED_FRACTION * (saturationHu ?? Infinity);
  if (saturationHu !== undefined && saturationHu <= MAX_RIM_SATURATION_HU) {
    for (const i of indicesOf(dilate(image, marked, 1.5))) if (image.values[i] >= nearlySaturatedHu) implant[i] = 1;
    closeCracks(image, implant);
  }
  fillBrightHoles(image, implant, Math.min(BRIGHT_HU, nearlySaturatedHu));
  return implant;
}

function growToHalfMaximum(image: Slice, marked: Mask, logOdds: Float32Array): Mask {
  const { values } = image;
  const implant = new Uint8Array(values.length);
  for (const part of components(image, marked)) {
    const peakHu = getMaxAt(values, part);
    const minHu = Math.max(BRIGHT_HU, peakHu / 2);
    const region = flood(image, part, (i) => values[i] >= minHu, new Uint8Array(values.length));
    const isConfident = getMaxAt(logOdds, part) >= CONFIDENT_LOG_ODDS;
    const isFragment = !isConfident && region.filter((i) => marked[i]).length < MIN_MARKED_FRACTION * region.length;
    const mayBeEnamel = !isConfident && image.spacingMm <= MAX_DENTAL_SPACING_MM;
    if (mayBeEnamel && isFragment) continue;
    // A region that holds a much brighter implant is that one's bloom.
    const grows = !isFragment && getMaxAt(values, region) <= 2 * peakHu;
    for (const i of grows ? [...part, ...region] : part) {
      implant[i] = 1;
      if (!(mayBeEnamel && grows)) continue;
      // The edge of enamel is no bloom.
      eachNear(image, i, ENAMEL_RIM.radius, (near) => {
        if (values[near] >= ENAMEL_RIM.minHu) implant[near] = 1;
      });
    }
  }
  return implant;
}

/** Morphological closing, by pixels that are too bright to be tissue between two implants. */
function closeCracks(image: Image, implant: Mask): void {
  const dilated = dilate(image, implant, 1.5);
  for (const i of indicesOf(dilated)) {
    let isInside = image.values[i] >= MIN_CRACK_HU;
    eachNear(image, i, 1.5, (near) => {
      isInside &&= dilated[near] === 1;
    });
    if (isInside) implant[i] = 1;
  }
}

/** Beam hardening darkens the inside of a dense implant. What a hollow one encloses is darker still, and is corrected. */
function fillBrightHoles(image: Image, implant: Mask, minHu: number): void {
  const { values, columns } = image;
  const bright = new Uint8Array(values.length);
  flood(image, indicesOf(implant), (i) => implant[i] === 1 || values[i] >= minHu, bright);
  const isEnclosed = (i: number) => bright[i - 1] && bright[i + 1] && bright[i - columns] && bright[i + columns];
  const candidates = bright.slice();
  for (const i of indicesOf(implant)) candidates[i] = 0;
  for (const part of components(image, candidates)) {
    if (part.every(isEnclosed)) for (const i of part) implant[i] = 1;
  }
}
