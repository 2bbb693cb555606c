import type { Geometry } from "../tomography/geometry.ts";
import { project } from "../tomography/projector.ts";
import { AIR_HU, mapValues, type Slice, squared, toAttenuation } from "../volume/image.ts";
import type { Random } from "../volume/random.ts";
import { WATER_PER_MM } from "./beam.ts";
import { reconstructIn, type SimulatedCase } from "./case.ts";

/**
 * Noise-free line integrals of a slice. With `oversample`, each pixel is first split into that many a side, so that
 * the projections do not come from the very operator that a method inverts.
 */
export function lineIntegrals(clean: Slice, geometry: Geometry, oversample = 1): Float32Array {
  const { size, embed } = squared(clean);
  const attenuation = toAttenuation(embed(clean.values, AIR_HU), WATER_PER_MM);
  const side = size * oversample;
  const fine = new Float32Array(side * side);
  for (let row = 0; row < side; row++) {
    const start = Math.floor(row / oversample) * size;
    for (let column = 0; column < side; column++) {
      fine[row * side + column] = Math.max(0, attenuation[start + Math.floor(column / oversample)]);
    }
  }
  const image = { size: side, spacing: clean.spacingMm / oversample };
  return project({ ...geometry, image } as Geometry, [fine])[0];
}

/** The same rays as counted from this many photons each. */
export function counted(sinogram: Float32Array, photons: number, random: Random): Float32Array {
  return mapValues(sinogram, (value) => Math.log(photons / Math.max(1, random.poisson(photons * Math.exp(-value)))));
}

/** The truth stays free of noise. */
export function withPhotonNoise(exact: SimulatedCase, photons: number, random: Random): SimulatedCase {
  const projections = counted(exact.projections, photons, random);
  return { ...exact, projections, artifact: reconstructIn(exact.truth, exact.geometry, [projections])[0] };
}
