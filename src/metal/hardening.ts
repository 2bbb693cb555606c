import { leastSquares } from "../volume/least-squares.ts";
import { indicesOf } from "../volume/masks.ts";
import type { Gap } from "./gaps.ts";
import type { Metal } from "./segmentation.ts";

/** What is known of each ray of one sinogram or view, in millimetres. */
export interface TracedRays {
  gaps: Gap[];
  /** What NMAR adds to it. */
  bridging: Float32Array;
  /** Its water without the metal. */
  tissue: Float32Array;
  /** The projections of `metalImages`. */
  glare: Float32Array;
  path: Float32Array;
}

const FITTED_RAYS = 4000;
/** On clipped data the glare is just the path, and the terms repeat each other. */
const RIDGE = 1e-7;

/** The metal as it shows above the tissue, in units of water, which tells materials apart; and its outline. */
export function metalImages(original: Float32Array, tissue: Float32Array, { implant, bloom }: Metal): Float32Array[] {
  const glare = new Float32Array(original.length);
  for (const i of indicesOf(bloom)) glare[i] = Math.max(0, original[i] - tissue[i]) / 1000;
  return [glare, new Float32Array(implant)];
}

/**
 * A beam-hardening correction fitted to the scan itself: the part of NMAR's change that depends only on how much
 * metal and tissue a ray crosses. NMAR throws away the anatomy along those rays, and this keeps it, with their noise.
 */
export function hardeningChange(planes: TracedRays[]): Float32Array[] {
  const eachRay = (visit: (plane: TracedRays, ray: number, index: number) => void) => {
    for (const [index, plane] of planes.entries()) {
      for (const { start, end } of plane.gaps) for (let ray = start; ray < end; ray++) visit(plane, ray, index);
    }
  };
  let [count, mostGlare, mostPath, mostTissue] = [0, 1e-6, 1e-6, 1e-6];
  eachRay(({ glare, path, tissue }, ray) => {
    count++;
    mostGlare = Math.max(mostGlare, glare[ray]);
    mostPath = Math.max(mostPath, path[ray]);
    mostTissue = Math.max(mostTissue, tissue[ray]);
  });
  const termsOf = ({ glare, path, tissue }: TracedRays, ray: number) => {
    const g = Math.max(0, glare[ray]) / mostGlare;
    const p = path[ray] / mostPath;
    const t = tissue[ray] / mostTissue;
    const root = Math.sqrt(g);
    return [1, root, g, g * g, g * g * g, g * g * g * g, t * root, t * g, t * g * g, p, p * p, p * p * p, g * p];
  };

  const changes = planes.map(({ bridging }) => new Float32Array(bridging.length));
  if (count === 0) return changes;
  const [terms, targets]: [number[][], number[]] = [[], []];
  const every = Math.ceil(count / FITTED_RAYS);
  eachRay((plane, ray) => {
    if (count-- % every !== 0) return;
    terms.push(termsOf(plane, ray));
    targets.push(plane.bridging[ray]);
  });
  const coefficients = leastSquares(terms, targets, RIDGE * terms.length);
  eachRay((plane, ray, index) => {
    const values = termsOf(plane, ray);
    let sum = 0;
    for (let i = 0; i < values.length; i++) sum += values[i] * coefficients[i];
    changes[index][ray] = sum;
  });
  return changes;
}
