import { blur } from "../tomography/blur.ts";
import type { Random } from "../volume/random.ts";
import { extremes } from "../volume/vectors.ts";
import type { Beam } from "./beam.ts";
import type { DetectorModel, Scanner } from "./wide-scanner.ts";
import type { Transmission } from "./wide-transmission.ts";

const IDEAL_DETECTOR: DetectorModel = {
  blur: [0, 0],
  offFocal: { fraction: 0, sigmaBins: 0 },
  residualScatter: 1,
  electronicNoise: 0,
  countFloor: 1,
};

/**
 * Water-corrected line integrals with and without the implants. Both have the same noise sample, each at its own
 * level, so that a model learns to keep the scan's noise.
 */
export function detectTransmission(transmission: Transmission, scanner: Scanner, beam: Beam, random: Random) {
  const {
    blur: sigmas,
    offFocal,
    residualScatter,
    electronicNoise,
    lowSignalFilter,
    countFloor,
  } = scanner.detector ?? IDEAL_DETECTOR;
  const columns = scanner.geometry.detector.bins;
  const smooth = (values: Float32Array, [bins, views]: [number, number]) =>
    blur({ rows: values.length / columns, columns, values }, bins, views);
  const photonCount = scanner.counts / extremes(transmission.metalFree)[0];
  const scatter = scanner.counts * scanner.scatterFraction;
  const noise = new Float32Array(transmission.metalFree.length);
  for (let i = 0; i < noise.length; i++) noise[i] = random.normal();

  const detect = (fractions: Float32Array) => {
    const counts = smooth(fractions, sigmas);
    const spread = smooth(counts, [offFocal.sigmaBins, 0]);
    for (let i = 0; i < counts.length; i++) {
      const mean = photonCount * (counts[i] + offFocal.fraction * (spread[i] - counts[i]));
      counts[i] = mean + residualScatter * scatter + noise[i] * Math.sqrt(mean + scatter + electronicNoise ** 2);
    }
    if (lowSignalFilter) {
      const { thresholdCount } = lowSignalFilter;
      const smoothed = smooth(counts, lowSignalFilter.blur);
      for (let i = 0; i < counts.length; i++) {
        if (counts[i] > 10 * thresholdCount) continue;
        counts[i] += Math.exp(-Math.max(0, counts[i]) / thresholdCount) * (smoothed[i] - counts[i]);
      }
    }
    for (let i = 0; i < counts.length; i++) {
      const floored = 0.5 * (counts[i] + Math.sqrt(counts[i] * counts[i] + 4 * countFloor * countFloor));
      counts[i] = beam.correctWaterLinearly(-Math.log(floored / photonCount));
    }
    return counts;
  };
  return { withMetal: detect(transmission.withMetal), metalFree: detect(transmission.metalFree) };
}
