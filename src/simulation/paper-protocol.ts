// The papers' simulations. Published figures depend on every number and every draw here, so none may change.

import { pickViews } from "../tomography/fbp.ts";
import { anglesDegrees, fanScan, type Geometry, parallelScan } from "../tomography/geometry.ts";
import { UsageError } from "../volume/errors.ts";
import { AIR_HU, type Slice, squared } from "../volume/image.ts";
import { indicesOf, maskWhere } from "../volume/masks.ts";
import type { Random } from "../volume/random.ts";
import { Beam, WATER_PER_MM } from "./beam.ts";
import { metalCase, reconstructIn, type SimulatedCase } from "./case.ts";
import type { Acquisition, Implant } from "./metal-scan.ts";
import { centerOfPixel, coverage, type Grid, paint, type Shape } from "./shapes.ts";
import { lineIntegrals } from "./sparse-scan.ts";
import { tubeSpectrum } from "./spectrum.ts";

export const DENSE_VIEWS = 720;
const SOURCE_MM = 595;
const TISSUE_HU = -200;
const PLACEMENT_TRIES = 200;

let beam: Beam | undefined;

export function paperAcquisition({ size, spacingMm }: Grid): Acquisition {
  beam ??= new Beam(tubeSpectrum(120));
  // A field too wide for the usual gantry moves the source out.
  const geometry = fanScan(size, spacingMm, DENSE_VIEWS, Math.max(SOURCE_MM, 1.1 * size * spacingMm));
  return { geometry, beam, photons: 2e7, scatter: 20 };
}

/** β-CycleGAN, section IV-A: one or two implants at random places in the body. */
export function paperMetalCase(clean: Slice, random: Random): Required<SimulatedCase> {
  const { size, embed } = squared(clean);
  const grid = { size, spacingMm: clean.spacingMm };
  const tissue = embed(clean.values, AIR_HU);
  return metalCase(clean, tissue, placeImplants(grid, tissue, random), paperAcquisition(grid), random);
}

export function placeImplants(grid: Grid, tissue: Float32Array, random: Random): Implant[] {
  const body = indicesOf(maskWhere(tissue, (hu) => hu > TISSUE_HU));
  const places = body.length > 0 ? body : [(grid.size >> 1) * (grid.size + 1)];

  const implants: Implant[] = [];
  for (let count = 1 + random.index(2); count > 0; count--) {
    const halfLength = Math.max(random.uniform(3, 10), 1.5 * grid.spacingMm);
    const halfWidth = Math.max(halfLength * random.uniform(0.4, 1), 1.5 * grid.spacingMm);
    const outline = { halfLength, halfWidth, angle: random.uniform(0, Math.PI), squareness: random.uniform(2, 4) };
    const isFree = (index: number) => tissue[index] > TISSUE_HU && implants.every(({ fill }) => fill[index] === 0);
    let shape: Shape;
    let tries = 0;
    do shape = { ...outline, ...centerOfPixel(grid, random.pick(places)) };
    while (![...coverage(grid, shape, 1).keys()].every(isFree) && ++tries < PLACEMENT_TRIES);

    const fill = new Float32Array(tissue.length);
    paint(grid, fill, shape, 1, 1);
    implants.push({ material: random.pick(["titanium", "iron"] as const), fill });
  }
  return implants;
}

/** R²-Net, section 3.1: noise-free parallel views, subsets of 720. One case for each count. */
export function paperSparseCases(clean: Slice, viewCounts: number[], oversample = 1): SimulatedCase[] {
  const { size } = squared(clean);
  const dense = { ...parallelScan(size, clean.spacingMm, DENSE_VIEWS), waterAttenuation: WATER_PER_MM };
  const sinogram = lineIntegrals(clean, dense, oversample);
  const [truth] = reconstructIn(clean, dense, [sinogram]);

  return viewCounts.map((count) => {
    const { geometry, kept } = viewSubset(dense, count);
    const projections = pickViews(sinogram, dense.detector.bins, kept);
    return { artifact: reconstructIn(clean, geometry, [projections])[0], truth, projections, geometry };
  });
}

/** `count` of a dense scan's views, as evenly spread as a subset can be. */
export function viewSubset(dense: Geometry, count: number): { geometry: Geometry; kept: number[] } {
  const all = anglesDegrees(dense);
  const kept = Array.from({ length: count }, (_, i) => Math.round((i * all.length) / count));
  const even = { start: all[0], step: all[kept[1]] - all[0], count };
  return { geometry: { ...dense, angles: all.length % count === 0 ? even : kept.map((view) => all[view]) }, kept };
}

export function checkViewCount(count: number): void {
  if (!Number.isInteger(count) || count < 2 || count > DENSE_VIEWS) {
    throw new UsageError(`views must be a whole number from 2 to ${DENSE_VIEWS}, not ${count}`);
  }
}
