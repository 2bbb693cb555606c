import type { Network } from "../nn/model-file.ts";
import { fbp } from "../tomography/fbp.ts";
import { anglesDegrees, binRays, type Geometry, radians, sourceMm } from "../tomography/geometry.ts";
import { centred, type Image, mapValues, toHounsfield } from "../volume/image.ts";
import { MAX_SIDE } from "../volume/limits.ts";
import { extremes } from "../volume/vectors.ts";
import { firstStage, heldToViews, MARGIN, widened } from "./cascade.ts";
import type { Views } from "./consistency.ts";
import { noiseOf } from "./rays.ts";

/** One slice's line integrals, [view, bin], and the attenuation per millimetre that stands for 0 HU. */
export interface SparseScan {
  geometry: Geometry;
  sinogram: Float32Array;
  water: number;
}

/** A ray that holds this share of the thickest one's attenuation crosses the object. */
const NOT_AIR = 0.03;
const MOST_WIDENING = 3;

export function viewsOf(
  geometry: Geometry,
  lineIntegrals: Float32Array,
  water: number,
  isSure?: (ray: number) => boolean,
): Views {
  const unit = 1000 / water;
  return {
    geometry,
    rays: mapValues(lineIntegrals, (value) => unit * value),
    variances: mapValues(noiseOf(lineIntegrals, geometry.detector.bins, isSure), (value) => unit * unit * value),
  };
}

/** The whole cascade. Gives HU, for the middle `rows` and `columns` of the geometry's image. */
export async function cascadeFromProjections(
  network: Network,
  { rows, columns }: Omit<Image, "values">,
  { geometry: scan, sinogram, water }: SparseScan,
): Promise<Float32Array> {
  const geometry = widened(scan, marginAroundObject(scan, sinogram));
  const { size } = geometry.image;
  const values = toHounsfield(fbp(geometry, [sinogram])[0], water);
  const first = await firstStage(network, { rows: size, columns: size, values });
  return centred(await heldToViews(network, first, viewsOf(geometry, sinogram, water)), rows, columns, 0).values;
}

/** All that the rays crossed must be on the grid, or it would be forced into the part that is. */
function marginAroundObject(geometry: Geometry, sinogram: Float32Array): number {
  const { size, spacing } = geometry.image;
  const rays = binRays(geometry);
  const threshold = NOT_AIR * extremes(sinogram)[1];
  let halfSideMm = 0;
  for (const [view, angle] of anglesDegrees(geometry).map(radians).entries()) {
    const row = sinogram.subarray(view * rays.length, (view + 1) * rays.length);
    const isObject = (_: number, bin: number) => Math.min(...row.subarray(Math.max(0, bin - 1), bin + 2)) > threshold;
    for (const bin of [row.findIndex(isObject), row.findLastIndex(isObject)].filter((bin) => bin >= 0)) {
      const { fanAngle, offsetMm } = rays[bin];
      // The square that this ray touches. An object that overhangs the detector reaches further, by a guess.
      const overhang = bin === 0 || bin === rays.length - 1 ? 1.4 : 1;
      const slant = Math.abs(Math.cos(angle - fanAngle)) + Math.abs(Math.sin(angle - fanAngle));
      halfSideMm = Math.max(halfSideMm, (overhang * Math.abs(offsetMm)) / slant);
    }
  }
  const insideSource = (0.65 * (sourceMm(geometry) || Infinity)) / spacing;
  const halfSide = Math.min(halfSideMm / spacing, insideSource, (MOST_WIDENING * size) / 2, MAX_SIDE / 2);
  return MARGIN * Math.max(1, Math.round((halfSide - size / 2) / MARGIN + 1));
}
