import { type Geometry, parallelScan, viewCount } from "../tomography/geometry.ts";
import { project } from "../tomography/projector.ts";
import { clamp, type Image } from "../volume/image.ts";
import { quantile } from "../volume/vectors.ts";

export const ANGLE_SAMPLE_COUNT = 720;
const [FEWEST, MOST] = [8, 300];
/** How far the streaks' rhythm must stand above the median of its neighbours. */
const PROMINENCE = 4;
export const NEIGHBOURS = 15;

export interface AngularHarmonic {
  /** Periods over the angular range of the probe geometry. */
  count: number;
  /** The amplitude of the log energy's variation. */
  strength: number;
  /** The first maximum's angle in degrees, if the range is 180 degrees. */
  start: number;
}

/**
 * Each view leaves ridges along its own rays alone, so the high-frequency energy of a square image's projections peaks
 * at each view's angle. Returns the logarithm of that energy at each angle of `probeGeometry`.
 */
export function computeLogEnergies({ rows: size, values }: Image, probeGeometry: Geometry): Float64Array {
  const middle = (size - 1) / 2;
  const windowed = values.slice();
  for (let row = 0; row < size; row++) {
    for (let column = 0; column < size; column++) {
      const radius = Math.sqrt((column - middle) ** 2 + (row - middle) ** 2) / (size / 2);
      windowed[row * size + column] *= clamp(5 * (1 - radius), 0, 1);
    }
  }
  const { bins } = probeGeometry.detector;
  const [sinogram] = project(probeGeometry, [windowed]);
  return Float64Array.from({ length: viewCount(probeGeometry) }, (_, angle) => {
    let energy = 1e-6;
    for (let i = angle * bins + 1; i < (angle + 1) * bins - 1; i++) {
      energy += (sinogram[i - 1] - 2 * sinogram[i] + sinogram[i + 1]) ** 2;
    }
    return Math.log(energy);
  });
}

/** The Fourier series of evenly spaced `logEnergies`, from `FEWEST` to `MOST` periods. */
export function computeAngularHarmonics(logEnergies: Float64Array): AngularHarmonic[] {
  const angleCount = logEnergies.length;
  const [cosines, sines] = [Math.cos, Math.sin].map((wave) =>
    logEnergies.map((_, angle) => wave((2 * Math.PI * angle) / angleCount)),
  );
  return Array.from({ length: MOST - FEWEST + 1 }, (_, i) => {
    const count = FEWEST + i;
    let [cos, sin] = [0, 0];
    for (let angle = 0, phase = 0; angle < angleCount; angle++, phase += count) {
      if (phase >= angleCount) phase -= angleCount;
      cos += logEnergies[angle] * cosines[phase];
      sin += logEnergies[angle] * sines[phase];
    }
    const strength = (2 * Math.hypot(cos, sin)) / angleCount;
    return { count, strength, start: (Math.atan2(sin, cos) / Math.PI) * (90 / count) };
  });
}

/** Returns the parallel view counts over 180 degrees that may have caused the streaks, in ascending order. */
export function viewsBehind(streaks: Image): AngularHarmonic[] {
  const rhythms = computeAngularHarmonics(
    computeLogEnergies(streaks, parallelScan(streaks.rows, 1, ANGLE_SAMPLE_COUNT)),
  );
  // The body's own edges give strong slow rhythms, so each is judged among its neighbours.
  const prominent = rhythms.flatMap((rhythm, i) => {
    const near = rhythms.slice(Math.max(0, i - NEIGHBOURS), i + NEIGHBOURS + 1).map(({ strength }) => strength);
    const prominence = rhythm.strength / quantile(near, 0.5);
    return prominence > PROMINENCE ? [{ ...rhythm, prominence }] : [];
  });
  const [clearest] = prominent.toSorted((a, b) => b.prominence - a.prominence);
  // Narrow flares have overtones that are stronger than themselves.
  return prominent.filter(({ count, strength }) => clearest.count % count === 0 && strength > 0.25 * clearest.strength);
}
