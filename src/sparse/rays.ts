import { anglesDegrees, binRays, type Geometry, pitchAtAxisMm, radians } from "../tomography/geometry.ts";
import { clamp, mapValues } from "../volume/image.ts";
import { extremes, quantile } from "../volume/vectors.ts";

/** No scanner sees through more than this. Larger line integrals have some other unit. */
const THICKEST = 10;
const NOISE_SAMPLES = 8000;
/** Where only some rays are sure, few of those may miss the body, and they need a group of their own. */
const NOISE_GROUPS = { all: 6, some: 24 };
/** Of a unit normal. */
const MEDIAN_OF_SQUARES = 0.455;
const SLANTS = 16;

/**
 * Each ray's variance, which for counted photons grows as exp(line integral). The factor is read from fourth
 * differences along the detector. Anatomy only adds to those, so of several groups by thickness the quietest tells.
 * Only rays that `isSure` are read.
 */
export function noiseOf(lineIntegrals: Float32Array, bins: number, isSure?: (ray: number) => boolean): Float32Array {
  const p = lineIntegrals;
  const [least, most] = extremes(p);
  const unit = Math.max(1, most / THICKEST);
  // Air that was clipped at zero has lost half of its noise.
  const thinnest = least === 0 ? most / 20 : -Infinity;
  const growth = mapValues(p, (value) => Math.exp(Math.max(0, value) / unit));
  const samples: { thickness: number; square: number }[] = [];
  let [seen, blank] = [0, 0];
  for (let i = 2; i < p.length - 2; i += 1 + 2 * Math.floor(p.length / NOISE_SAMPLES / 2)) {
    if (i % bins < 2 || i % bins >= bins - 2 || isSure?.(i) === false) continue;
    const [a, b, c, d, e] = p.subarray(i - 2, i + 3);
    const square = (a - 4 * b + 6 * c - 4 * d + e) ** 2 / 70 / growth[i];
    if (c > thinnest) samples.push({ thickness: a + b + c + d + e, square });
    else if (square === 0) blank++;
    seen++;
  }
  // Photons that were counted never give long runs of zeros.
  if (blank > seen / 10) return new Float32Array(p.length);
  const squares = samples.sort((a, b) => a.thickness - b.thickness).map(({ square }) => square);
  const groups = isSure ? NOISE_GROUPS.some : NOISE_GROUPS.all;
  const size = Math.floor(squares.length / groups);
  const medians = Array.from({ length: groups }, (_, k) => quantile(squares.slice(k * size, (k + 1) * size), 0.5));
  const factor = size > 0 ? Math.min(...medians) / MEDIAN_OF_SQUARES : 0;
  return mapValues(growth, (value) => factor * value);
}

/**
 * The rays as `project` would give them from an FBP of very many views. Both interpolate linearly, one between bins
 * and one between pixels, so that is the measurement under two triangles. Held to the bare measurement instead, the
 * image would come out sharper and noisier than any full scan's.
 */
export function asReprojected(geometry: Geometry, sinogram: Float32Array): Float32Array {
  const { bins } = geometry.detector;
  const pixelBins = geometry.image.spacing / Math.abs(pitchAtAxisMm(geometry));
  const reach = Math.ceil(pixelBins);
  // A slanted ray passes the pixels that it interpolates between at a shorter distance.
  const kernels = Array.from({ length: SLANTS + 1 }, (_, slant) => {
    const width = pixelBins * Math.cos(((Math.PI / 4) * slant) / SLANTS);
    return Float64Array.from({ length: 2 * reach + 1 }, (_, tap) => twoTriangles(tap - reach, width));
  });
  const fanAngles = binRays(geometry).map(({ fanAngle }) => fanAngle);
  const result = new Float32Array(sinogram.length);
  for (const [view, angle] of anglesDegrees(geometry).map(radians).entries()) {
    for (let bin = 0; bin < bins; bin++) {
      const quarters = (angle - fanAngles[bin]) / (Math.PI / 2);
      const taps = kernels[Math.round(2 * SLANTS * Math.abs(quarters - Math.round(quarters)))];
      let sum = 0;
      for (let tap = 0; tap < taps.length; tap++) {
        sum += taps[tap] * sinogram[view * bins + clamp(bin + tap - reach, 0, bins - 1)];
      }
      result[view * bins + bin] = sum;
    }
  }
  return result;
}

/** Triangles of unit area and half-widths 1 and `width`, convolved. */
function twoTriangles(x: number, width: number): number {
  const curvature = (f: (x: number) => number, step: number) => (at: number) =>
    (f(at - step) - 2 * f(at) + f(at + step)) / step ** 2;
  const cubic = (at: number) => Math.abs(at) ** 3 / 12;
  return curvature(curvature(cubic, 1), width)(x);
}
