import { fbp } from "../tomography/fbp.ts";
import { sinc, ViewFilter } from "../tomography/filter.ts";
import type { Geometry } from "../tomography/geometry.ts";
import { project } from "../tomography/projector.ts";
import { AIR_HU } from "../volume/image.ts";
import { addScaled, dot, product, scaled } from "../volume/vectors.ts";
import { independentAbove } from "./consistency.ts";

const MOST_STEPS = 12;
const EXPLAINED = 0.02;
/** A step that gains less than this share is fitting something that no views explain. */
const STALLED = 0.05;
const USUAL_RAY_SHARE = 0.7;

/**
 * The views that an FBP image was made from, in millimetres times HU above air. The image is a linear function of
 * them wherever `known` is 1, and has more pixels than they have rays, so they can be solved for: by conjugate
 * residuals, from the views of an `estimate` of the object. `unexplained` is the share of the streaks, which are the
 * image less that estimate, that the views do not account for. It is small only if the geometry is right.
 */
export function recoverViews(geometry: Geometry, image: Float32Array, known: Float32Array, estimate: Float32Array) {
  const imageOf = (rays: Float32Array) => product(known, fbp(geometry, [rays])[0]);
  const knee = independentAbove(geometry, USUAL_RAY_SHARE * geometry.image.size);
  const nearInverse = new ViewFilter(geometry, (f) => 1 / Math.max(1, f / knee) / sinc(f));

  const streaks = product(known, addScaled(image.slice(), -1, estimate));
  const unexplained = () => Math.sqrt(dot(residual, residual) / dot(streaks, streaks));
  const [rays] = project(geometry, [scaled(estimate, 1, -AIR_HU)]);
  const residual = addScaled(product(known, scaled(image, 1, -AIR_HU)), -1, imageOf(rays));
  const earlier: { direction: Float32Array; effect: Float32Array; energy: number }[] = [];
  for (let before = Infinity; earlier.length < MOST_STEPS; ) {
    const now = unexplained();
    if (now < EXPLAINED || now > (1 - STALLED) * before) break;
    before = now;
    const direction = nearInverse.filtered(project(geometry, [residual])[0]);
    const effect = imageOf(direction);
    for (const other of earlier) {
      const overlap = dot(effect, other.effect) / other.energy;
      addScaled(direction, -overlap, other.direction);
      addScaled(effect, -overlap, other.effect);
    }
    const energy = dot(effect, effect);
    if (!(energy > 0)) break;
    const step = dot(residual, effect) / energy;
    addScaled(rays, step, direction);
    addScaled(residual, -step, effect);
    earlier.push({ direction, effect, energy });
  }
  return { rays, unexplained: unexplained() };
}
