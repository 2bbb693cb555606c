import { expect, test } from "vitest";
import { meanScore, scoreSlice } from "../src/evaluation/metrics.ts";
import { dice } from "../src/evaluation/overlap.ts";

const image = (at) => ({
  rows: 48,
  columns: 48,
  values: Float32Array.from({ length: 48 * 48 }, (_, i) => at(i % 48, Math.floor(i / 48), i)),
});
const truth = image((x, y) => 900 * Math.sin(x / 5) * Math.cos(y / 7) + ((x * y) % 17) * 60 - 400);
const result = image((x, y, i) => truth.values[i] + (((x * 7 + y * 13) % 23) - 11) * 9 + 30 * Math.sin(y / 3));
const mask = Uint8Array.from(image((x, y) => Math.abs(x - 20) < 4 && Math.abs(y - 30) < 3).values);

// From scikit-image 0.26: peak_signal_noise_ratio, and structural_similarity with gaussian_weights=True, sigma=1.5 and
// use_sample_covariance=False, on these images clipped and masked in NumPy.
test.each([
  ["metal", mask, 32.4612432, 0.95650318, 62.0267205],
  ["sparse", undefined, 37.262865, 0.96596978, 56.1190949],
])("the %s metric equals scikit-image's", (metric, mask, psnrDb, ssim, rmseHu) => {
  const score = scoreSlice(metric, result, truth, mask);
  expect(score.psnrDb).toBeCloseTo(psnrDb, 5);
  expect(score.ssim).toBeCloseTo(ssim, 5);
  expect(score.rmseHu).toBeCloseTo(rmseHu, 4);
});

test("a slice without error does not make the mean PSNR infinite", () => {
  const [exact, inexact] = [truth, result].map((image) => scoreSlice("metal", image, truth));
  expect(exact).toMatchObject({ psnrDb: Infinity, rmseHu: 0 });
  expect(meanScore([exact, inexact]).psnrDb).toBe(inexact.psnrDb);
  expect(meanScore([exact]).psnrDb).toBe(Infinity);
});

test("Dice is twice the overlap over both areas", () => {
  expect(dice(Uint8Array.of(1, 1, 1, 0), Uint8Array.of(0, 0, 1, 1))).toBeCloseTo(0.4);
});
