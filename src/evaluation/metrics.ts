import { clamp, type Image, type Mask, mapValues, withValues } from "../volume/image.ts";
import { outsideInscribedCircle } from "../volume/masks.ts";
import { ssim } from "./ssim.ts";

/** In both, every pixel counts, and the error is set to zero under the mask. */
export const METRICS = {
  metal: { windowHu: [-1000, 1604], rangeHu: 2604, mask: "on the metal" },
  sparse: { windowHu: null, rangeHu: 4095, mask: "outside the inscribed circle" },
} as const;

export type Metric = keyof typeof METRICS;

export interface Score {
  psnrDb: number;
  ssim: number;
  rmseHu: number;
}

/** `mask` is the metal. The sparse-view metric also leaves out what lies outside the inscribed circle. */
export function scoreSlice(metric: Metric, result: Image, truth: Image, mask?: Mask): Score {
  const { windowHu, rangeHu } = METRICS[metric];
  const [low, high] = windowHu ?? [-Infinity, Infinity];
  const outside = metric === "sparse" ? outsideInscribedCircle(truth) : undefined;
  const expected = mapValues(truth.values, (hu) => clamp(hu, low, high));
  const actual = mapValues(result.values, (hu, i) => (mask?.[i] || outside?.[i] ? expected[i] : clamp(hu, low, high)));
  const rmseHu = rmsDifference(actual, expected);
  return {
    psnrDb: 20 * Math.log10(rangeHu / rmseHu),
    ssim: ssim(withValues(truth, actual), withValues(truth, expected), rangeHu),
    rmseHu,
  };
}

export function rmsDifference(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] - b[i]) ** 2;
  return Math.sqrt(sum / a.length);
}

export function average(values: number[]): number {
  return values.reduce((a, b) => a + b, 0) / values.length;
}

/** Means over slices. A slice without any error has no finite PSNR and is left out of that mean, unless all are. */
export function meanScore(scores: Score[]): Score {
  const finite = scores.map(({ psnrDb }) => psnrDb).filter((psnrDb) => psnrDb !== Infinity);
  return {
    psnrDb: finite.length > 0 ? average(finite) : Infinity,
    ssim: average(scores.map((score) => score.ssim)),
    rmseHu: average(scores.map(({ rmseHu }) => rmseHu)),
  };
}

export function describeScore({ psnrDb, ssim, rmseHu }: Score): string {
  return `PSNR ${psnrDb.toFixed(2)} dB, SSIM ${ssim.toFixed(4)}, RMSE ${rmseHu.toFixed(1)} HU`;
}

export function describeMetric(windowHu: readonly number[] | null, rangeHu: number, mask: string): string {
  return `${windowHu ? `window ${windowHu.join("..")} HU` : "no window"}, range ${rangeHu}, error masked ${mask}`;
}
