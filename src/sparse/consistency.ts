import { smear } from "../tomography/fbp.ts";
import { ViewFilter } from "../tomography/filter.ts";
import { type Geometry, pitchAtAxisMm, viewCount } from "../tomography/geometry.ts";
import { project } from "../tomography/projector.ts";
import { AIR_HU, mapValues } from "../volume/image.ts";
import { addScaled, dot, extremes, product, scaled, sum } from "../volume/vectors.ts";
import { asReprojected } from "./rays.ts";

/** Line integrals, [view, bin], in millimetres times HU above air, and the variance of each. */
export interface Views {
  geometry: Geometry;
  rays: Float32Array;
  variances: Float32Array;
}

/** Of the grid's side. */
const USUAL_BODY_WIDTH = 0.6;
/** Each stage meets the same noise again, so none may take it at face value. */
const NOISE_WEIGHT = 2;

/** In cycles a bin: above it, neighbouring views of an object this many pixels wide share nothing. */
export function independentAbove(geometry: Geometry, widthPixels: number): number {
  const binPixels = Math.abs(pitchAtAxisMm(geometry)) / geometry.image.spacing;
  return (viewCount(geometry) * binPixels) / (Math.PI * widthPixels);
}

/** Holds images to measured views. */
export class Consistency {
  private readonly rays: Float32Array;
  private readonly variances: Float32Array;
  /** Nearly the inverse of projecting a back-projection: the ramp where views overlap, and level where they do not. */
  private readonly decorrelation: ViewFilter;
  /** Makes `smear` the adjoint of `project`. */
  private readonly adjointMm: number;
  private readonly geometry: Geometry;

  constructor({ geometry, rays, variances }: Views) {
    this.geometry = geometry;
    this.rays = asReprojected(geometry, rays);
    this.variances = scaled(variances, NOISE_WEIGHT);
    const knee = independentAbove(geometry, USUAL_BODY_WIDTH * geometry.image.size);
    this.decorrelation = new ViewFilter(geometry, (f) => Math.min(1, (f + knee / 50) / knee));
    this.adjointMm = geometry.image.spacing ** 2 / Math.abs(pitchAtAxisMm(geometry));
  }

  /**
   * The likeliest image, given the views and an estimate whose pixels are off by about `deviation`:
   * x + W Aᵀ (A W Aᵀ + N)⁻¹ (y - A x), by conjugate gradients. So what the views miss goes where the estimate is
   * unsure, and a noisy ray counts for little.
   */
  apply(estimate: Float32Array, deviation: Float32Array, iterations: number): Float32Array {
    const { geometry, variances, adjointMm } = this;
    // The variances themselves span too much for a few steps: they would pile each ray's error onto its worst pixel.
    const weights = scaled(deviation, dot(deviation, deviation) / sum(deviation));
    const [projected, spread] = project(geometry, [scaled(estimate, 1, -AIR_HU), weights]);
    const least = 0.02 * extremes(spread)[1];
    const scale = mapValues(spread, (along, i) =>
      along > 0 ? 1 / Math.sqrt((along + least) * adjointMm + variances[i]) : 0,
    );

    const image = estimate.slice();
    const residual = addScaled(this.rays.slice(), -1, projected);
    let [direction, lastFit]: [Float32Array, number] = [new Float32Array(residual.length), Infinity];
    for (let iteration = 1; iteration <= iterations; iteration++) {
      const wanted = product(scale, this.decorrelation.filtered(product(scale, residual)));
      const fit = dot(wanted, residual);
      if (!(fit > 0)) break;
      [direction, lastFit] = [addScaled(wanted, fit / lastFit, direction), fit];
      const [smeared] = smear(geometry, [direction]);
      const [change, noise] = [product(weights, smeared), product(variances, direction)];
      const step = fit / (adjointMm ** 2 * dot(change, smeared) + dot(noise, direction));
      addScaled(image, step * adjointMm, change);
      if (iteration === iterations) break;
      addScaled(addScaled(residual, -step * adjointMm, project(geometry, [change])[0]), -step, noise);
    }
    return image;
  }
}
