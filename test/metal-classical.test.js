import { expect, test } from "vitest";
import { average, rmsDifference, scoreSlice } from "../src/evaluation/metrics.ts";
import { dice } from "../src/evaluation/overlap.ts";
import { correctMetal } from "../src/metal/correct.ts";
import { correctProjections } from "../src/metal/projections.ts";
import { findMetal } from "../src/metal/segmentation.ts";
import { withTextureRestored } from "../src/metal/texture.ts";
import { jawWithFillings } from "../src/simulation/jaw-phantom.ts";
import { paperMetalCase } from "../src/simulation/paper-protocol.ts";
import { paint } from "../src/simulation/shapes.ts";
import { fanScan, parallelScan } from "../src/tomography/geometry.ts";
import { project } from "../src/tomography/projector.ts";
import { traceOf } from "../src/tomography/trace.ts";
import { withValues } from "../src/volume/image.ts";
import { indicesOf } from "../src/volume/masks.ts";
import { Random } from "../src/volume/random.ts";
import { body, dot, normals } from "./helpers.js";

const jaw = jawWithFillings(new Random(0));

test("on unclipped data the implant is found without its bloom", () => {
  expect(dice(findMetal(jaw.artifact).implant, jaw.mask)).toBeGreaterThan(0.95);
  expect(jaw.artifact.values.filter((hu) => hu > 2500).length).toBeGreaterThan(1.2 * indicesOf(jaw.mask).length);
});

test("metal clipped at either ceiling is found, and enamel just under it is not", () => {
  for (const ceiling of [2976, 3071]) {
    const { implant } = findMetal(
      withValues(
        jaw.artifact,
        jaw.artifact.values.map((hu) => Math.min(hu, ceiling)),
      ),
    );
    expect(indicesOf(jaw.mask).every((i) => implant[i])).toBe(true);
  }
  const enamel = body(0);
  enamel.values.set([2700, 3063, 2990], 32 * 64 + 30);
  expect(findMetal(enamel)).toBeUndefined();
});

test.each([
  ["parallel", parallelScan(64, 1, 50, 0.7)],
  ["arc", fanScan(64, 1, 50, 70)],
  ["flat", fanScan(64, 1, 50, 70, 1, "flat")],
])("the %s trace holds each ray that the projector sends through the metal, and few more", (_, scan) => {
  const geometry = { ...scan, detector: { ...scan.detector, reversed: true, center: scan.detector.bins / 2 + 1 } };
  const fill = new Float32Array(64 * 64);
  paint({ size: 64, spacingMm: 1 }, fill, { x: 17, y: -12, halfLength: 8, halfWidth: 4, angle: 1 }, 1, 1);
  const trace = traceOf(geometry, new Uint8Array(fill), 1.05);
  const hit = [...project(geometry, [fill])[0].entries()].filter(([, mm]) => mm > 1e-6);
  expect(hit.every(([ray]) => trace[ray])).toBe(true);
  expect(indicesOf(trace).length).toBeLessThan(1.1 * hit.length);
});

test("from true projections, LI removes metal from water exactly", async () => {
  const grid = { size: 96, spacingMm: 1 };
  const geometry = { ...fanScan(96, 1, 240, 300), waterAttenuation: 0.02 };
  const image = new Float32Array(96 * 96);
  paint(grid, image, { x: 0, y: 0, halfLength: 44, halfWidth: 44 }, 0.02);
  paint(grid, image, { x: 8, y: 3, halfLength: 3, halfWidth: 3 }, 0.5, 1);
  // Rays through the metal are starved to nonsense.
  const noise = normals(240 * geometry.detector.bins, 1, 0.3);
  const sinogram = project(geometry, [image])[0].map((value, ray) => (value > 2.5 ? value + noise[ray] : value));
  const water = (await correctProjections("li", geometry, sinogram)).filter(
    (_, i) => i > 30 * 96 && i < 40 * 96 && Math.abs((i % 96) - 48) < 25,
  );
  expect(
    rmsDifference(
      water,
      water.map(() => 0),
    ),
  ).toBeLessThan(5);
});

test("NMAR beats LI and both beat the input, from the image and from projections", async () => {
  const scans = [1, 2, 3, 4].map((seed) => paperMetalCase(body(seed, 160, 1.5), new Random(seed)));
  const psnr = async (correct) => {
    const results = await Promise.all(scans.map(correct));
    return average(
      scans.map(({ truth, mask }, i) => scoreSlice("metal", withValues(truth, results[i]), truth, mask).psnrDb),
    );
  };
  const fromImage = (method) => async (scan) => (await correctMetal({ method }, scan.artifact)).values;
  const fromProjections = (method) => (scan) => correctProjections(method, scan.geometry, scan.projections);
  for (const correct of [fromImage, fromProjections]) {
    const [li, nmar] = [await psnr(correct("li")), await psnr(correct("nmar"))];
    expect(li).toBeGreaterThan(await psnr(({ artifact }) => artifact.values));
    expect(nmar).toBeGreaterThan(li);
  }
});

test("from an image alone, no resolution is lost", async () => {
  const slice = body(3, 128, 1);
  paint({ size: 128, spacingMm: 1 }, slice.values, { x: -35, y: 0, halfLength: 2, halfWidth: 2 }, 8000, 1);
  const checked = [...slice.values.keys()].filter((i) => i % 128 > 90 && i % 128 < 110 && Math.abs((i >> 7) - 64) < 10);
  const sign = (i) => ((i + (i >> 7)) % 2 ? 1 : -1);
  const plain = (await correctMetal({ method: "nmar" }, slice)).values;
  for (const i of checked) slice.values[i] += 50 * sign(i);
  const { values } = await correctMetal({ method: "nmar" }, slice);
  expect(checked.reduce((sum, i) => sum + sign(i) * (values[i] - plain[i]), 0) / checked.length).toBeGreaterThan(48);
});

test("texture that was weakened is given back, and a streak that was removed is not", () => {
  const image = body(1, 96);
  const [texture, streak] = [1, 2].map((seed) => normals(96 * 96, seed, 20));
  const original = { ...image, values: texture.map((hu, i) => hu + streak[i]) };
  const restored = (share) =>
    withTextureRestored(
      original,
      texture.map((hu) => share * hu),
      new Uint8Array(96 * 96),
    );
  const along = (values, part) => dot(values, part) / dot(part, part);
  expect(along(restored(0.85), texture)).toBeGreaterThan(0.92);
  expect(along(restored(1), texture)).toBeLessThan(1.05);
  expect(Math.abs(along(restored(0.85), streak))).toBeLessThan(0.05);
});
