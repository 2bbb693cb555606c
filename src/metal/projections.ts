import { blur } from "../tomography/blur.ts";
import { fbp } from "../tomography/fbp.ts";
import type { Geometry } from "../tomography/geometry.ts";
import { project } from "../tomography/projector.ts";
import { traceOf } from "../tomography/trace.ts";
import { InputError } from "../volume/errors.ts";
import { type Mask, mapValues, type Slice, toAttenuation, toHounsfield, withValues } from "../volume/image.ts";
import { dilate, replaced } from "../volume/masks.ts";
import { type ClassicalMethod, correctMetal } from "./correct.ts";
import { bridging, gapsIn } from "./gaps.ts";

/** LI or NMAR on one slice's measured line integrals, [view, bin]. Gives HU, with the implant as plain FBP shows it. */
export async function correctProjections(
  method: ClassicalMethod,
  geometry: Geometry,
  sinogram: Float32Array,
  mask?: Mask,
): Promise<Float32Array> {
  const { waterAttenuation, image } = geometry;
  if (!waterAttenuation) throw new InputError("the geometry needs waterAttenuation, to tell metal from bone");
  if (mask && mask.length !== image.size ** 2) {
    throw new InputError(`the mask must have ${image.size} x ${image.size} values`);
  }
  const values = toHounsfield(fbp(geometry, [sinogram])[0], waterAttenuation);
  const slice = { rows: image.size, columns: image.size, spacingMm: image.spacing, values };
  const measured = { geometry: { ...geometry, waterAttenuation }, sinogram, filter: "ramp" as const };
  return (await correctMetal({ method }, slice, { mask, measured })).values;
}

/** The line integrals with the implant's trace bridged by NMAR, whose prior is the `corrected` slice. */
export function withoutMetal(
  { geometry, sinogram, water }: { geometry: Geometry; sinogram: Float32Array; water: number },
  corrected: Slice,
  implant: Mask,
): Float32Array {
  const bloom = dilate(corrected, implant, 1.5);
  // The slice still has the streaks of too few views, and those run along the very rays that are wanted.
  const prior = blur(withValues(corrected, replaced(corrected.values, bloom, 0)), 2);
  const [expected] = project(geometry, [toAttenuation(prior, 1)]);
  const rays = mapValues(sinogram, (value) => value / water);
  const change = bridging(rays, gapsIn(traceOf(geometry, bloom, 1), geometry.detector.bins), expected);
  return mapValues(sinogram, (value, i) => value + water * change[i]);
}
