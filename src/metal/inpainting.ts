import { fbp } from "../tomography/fbp.ts";
import type { Filter } from "../tomography/filter.ts";
import { type Geometry, parallelScan } from "../tomography/geometry.ts";
import { project } from "../tomography/projector.ts";
import { traceOf } from "../tomography/trace.ts";
import { AIR_HU, mapValues, type Slice, squared, toAttenuation, withValues } from "../volume/image.ts";
import { addScaled, scaled } from "../volume/vectors.ts";
import { fillFromNeighbors, isAdjacentToAir, refineAirBoundaries } from "./air-boundaries.ts";
import { bridging, type Gap, gapsIn, tissuePrior } from "./gaps.ts";
import { hardeningChange, metalImages } from "./hardening.ts";
import type { Metal } from "./segmentation.ts";

/** The projections that a slice was reconstructed from, and how. */
export interface Measurement {
  geometry: Geometry & { waterAttenuation: number };
  sinogram: Float32Array;
  filter: Filter;
}

const TRACE_REACH_PIXELS = 1.25;
const VIEWS_PER_PIXEL = 1.4;
// Reprojection and FBP both interpolate, and would leave half of each fine streak. These two win it back.
const BIN_PIXELS = 0.72;
const SHARPENING = 1.6;

/**
 * LI and NMAR of one slice, in HU. Without a measurement the image is reprojected. Either way only the change passes
 * through FBP and is added to the image, which so keeps its resolution.
 */
export class Inpainting {
  private readonly square: ReturnType<typeof squared>;
  private readonly geometry: Geometry;
  private readonly filter: Filter;
  private readonly image: Float32Array;
  private readonly gaps: Gap[];
  /** The gaps and the rays beside them: all that is ever read. */
  private readonly wanted: Float32Array;
  private readonly rays: Float32Array;
  private firstPass: { li: Float32Array; prior: Float32Array } | undefined;

  constructor(
    private readonly slice: Slice,
    private readonly metal: Metal,
    measured?: Measurement,
  ) {
    this.square = squared(slice);
    const { size, embed } = this.square;
    // Streaks are straight lines whatever the scanner was, so parallel views find them all.
    this.geometry =
      measured?.geometry ??
      parallelScan(size, slice.spacingMm, 4 * Math.ceil((VIEWS_PER_PIXEL * size) / 4), BIN_PIXELS);
    this.filter = measured?.filter ?? SHARPENING;
    const trace = traceOf(this.geometry, new Uint8Array(embed(new Float32Array(metal.bloom), 0)), TRACE_REACH_PIXELS);
    this.gaps = gapsIn(trace, this.geometry.detector.bins);
    this.wanted = new Float32Array(trace.length);
    for (const { start, end, before, after } of this.gaps) {
      this.wanted.fill(1, Math.min(start, before), Math.max(end, after + 1));
    }
    // Reprojected, the metal's edges would ring through the correction, so it goes first.
    this.image = measured ? slice.values : fillFromNeighbors(slice, metal.bloom);
    this.rays = measured
      ? scaled(measured.sinogram, 1 / measured.geometry.waterAttenuation)
      : this.reproject(this.image);
  }

  /** Beside air, plain LI would smear the boundary, so the interpolation is normalized by a prior of air and water. */
  li(): Float32Array {
    const { li, prior } = this.getFirstPass();
    if (!isAdjacentToAir(withValues(this.slice, prior), this.metal.bloom)) return li;
    return this.interpolateWithPrior(mapValues(prior, (hu) => Math.min(hu, 0)));
  }

  nmar(): Float32Array {
    return this.interpolateWithPrior(this.getFirstPass().prior);
  }

  /** NMAR with a good estimate as its prior, and the beam-hardening correction that is fitted to it. */
  guidedBy(estimate: Float32Array): { nmar: Float32Array; hardening: Float32Array } {
    const { gaps, geometry, square, wanted } = this;
    const metal = metalImages(this.slice.values, estimate, this.metal).map((image) => square.embed(image, 0));
    const [tissue, glare, path] = project(geometry, [this.inWater(estimate), ...metal], wanted);
    const change = bridging(this.rays, gaps, tissue);
    const [nmar, hardening] = this.changedBy([
      change,
      ...hardeningChange([{ gaps, bridging: change, tissue, glare, path }]),
    ]);
    return { nmar, hardening };
  }

  /** Plain LI, and the prior that is segmented from it. */
  private getFirstPass() {
    if (!this.firstPass) {
      const { slice, metal } = this;
      const [li] = this.changedBy([bridging(this.rays, this.gaps)]);
      const prior = tissuePrior(withValues(slice, li), metal.bloom);
      this.firstPass = { li, prior: refineAirBoundaries(prior, slice, li, metal.bloom) };
    }
    return this.firstPass;
  }

  private interpolateWithPrior(prior: Float32Array): Float32Array {
    return this.changedBy([bridging(this.rays, this.gaps, this.reproject(prior))])[0];
  }

  private changedBy(changes: Float32Array[]): Float32Array[] {
    return fbp(this.geometry, changes, this.filter).map((square) =>
      addScaled(this.image.slice(), 1000, this.square.extract(square)),
    );
  }

  private reproject(hu: Float32Array): Float32Array {
    return project(this.geometry, [this.inWater(hu)], this.wanted)[0];
  }

  private inWater(hu: Float32Array): Float32Array {
    return toAttenuation(this.square.embed(hu, AIR_HU), 1);
  }
}
