import { blur } from "../tomography/blur.ts";
import { type Mask, mapValues, type Slice } from "../volume/image.ts";
import { AIR_BELOW_HU, fillFromNeighbors } from "./air-boundaries.ts";

// Line integrals here are in millimetres of water, and lie in rows of `bins`.

const BONE_ABOVE_HU = 350;
const PRIOR_SIGMA_MM = 1;
/** Added to both sides of NMAR's ratio, which beside air would be one tiny number over another. */
const RATIO_OFFSET_MM = 200;

/** Rays from `start` up to `end` cross metal. `before` and `after` are the rays beside them that do not. */
export interface Gap {
  start: number;
  end: number;
  before: number;
  after: number;
}

export function gapsIn(trace: Mask, bins: number): Gap[] {
  const gaps: Gap[] = [];
  for (let start = trace.indexOf(1); start >= 0; ) {
    const rowEnd = (Math.floor(start / bins) + 1) * bins;
    let end = start;
    while (end < rowEnd && trace[end]) end++;
    // A gap at the detector's end has one neighbour, which is carried on. One across the whole row has none.
    const beside = [...(start % bins > 0 ? [start - 1] : []), ...(end < rowEnd ? [end] : [])];
    if (beside.length > 0) gaps.push({ start, end, before: beside[0], after: beside[beside.length - 1] });
    start = trace.indexOf(1, end);
  }
  return gaps;
}

/**
 * What to add to the rays to bridge the gaps. LI (Kalender et al., 1987) draws a straight line across each. NMAR
 * (Meyer et al., 2010) does so in the ratio to the rays `expected` of a prior image, so that edges carry on.
 */
export function bridging(rays: Float32Array, gaps: Gap[], expected?: Float32Array): Float32Array {
  const norm = (ray: number) => (expected ? Math.max(0, expected[ray]) : 0) + RATIO_OFFSET_MM;
  const change = new Float32Array(rays.length);
  for (const { start, end, before, after } of gaps) {
    const left = (rays[before] + RATIO_OFFSET_MM) / norm(before);
    const slope = ((rays[after] + RATIO_OFFSET_MM) / norm(after) - left) / (end - start + 1);
    for (let ray = start; ray < end; ray++) {
      change[ray] = (left + slope * (ray - start + 1)) * norm(ray) - RATIO_OFFSET_MM - rays[ray];
    }
  }
  return change;
}

/** NMAR's prior, from the LI image: air, uniform soft tissue, and bone as it is. */
export function tissuePrior(li: Slice, metal: Mask): Float32Array {
  const smooth = blur({ ...li, values: fillFromNeighbors(li, metal) }, PRIOR_SIGMA_MM / li.spacingMm);
  return mapValues(smooth, (hu) => (hu < AIR_BELOW_HU ? -1000 : hu > BONE_ABOVE_HU ? hu : 0));
}
