// The cascade's parts against analytic scans, and the shipped model against what it promises.
import { readFileSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { readScan, reconstruct, simulate, sparse } from "../dist/index.js";
import { average, rmsDifference, scoreSlice } from "../src/evaluation/metrics.ts";
import { npyHeader } from "../src/formats/npy.ts";
import { openNetwork } from "../src/nn/model-file.ts";
import { readPatients } from "../src/node/corpus.ts";
import { Projections } from "../src/node/io/projections.ts";
import { loadModel } from "../src/node/models.ts";
import { nativeRuntime } from "../src/node/onnx-runtime.ts";
import { WATER_PER_MM } from "../src/simulation/beam.ts";
import { reconstructIn } from "../src/simulation/case.ts";
import { paperSparseCases } from "../src/simulation/paper-protocol.ts";
import { centerOfPixel, coverage } from "../src/simulation/shapes.ts";
import { counted, lineIntegrals, withPhotonNoise } from "../src/simulation/sparse-scan.ts";
import { Consistency } from "../src/sparse/consistency.ts";
import { correctSparse } from "../src/sparse/correct.ts";
import { cascadeFromProjections, viewsOf } from "../src/sparse/from-projections.ts";
import { asReprojected, noiseOf } from "../src/sparse/rays.ts";
import { recoverViews } from "../src/sparse/recovery.ts";
import { viewsBehind } from "../src/sparse/view-count.ts";
import { blur } from "../src/tomography/blur.ts";
import { fbp, pickViews } from "../src/tomography/fbp.ts";
import { ViewFilter } from "../src/tomography/filter.ts";
import { anglesDegrees, fanScan, parallelScan } from "../src/tomography/geometry.ts";
import { project } from "../src/tomography/projector.ts";
import { restored, spreadOver } from "../src/training/data.ts";
import { centred, withValues } from "../src/volume/image.ts";
import { indicesOf, maskWhere } from "../src/volume/masks.ts";
import { Random } from "../src/volume/random.ts";
import { body, destreak, largestDifference, normals, saveSlices, scratch, shared, testWithData } from "./helpers.js";
import { viewsOfBalls } from "./rays.js";

const path = scratch();
const BALLS = [
  { x: 0, y: 0, radius: 80, attenuation: WATER_PER_MM },
  { x: 30, y: -20, radius: 14, attenuation: 0.015 },
  { x: -40, y: 25, radius: 9, attenuation: -0.012 },
];
const analytic = (geometry) =>
  Float32Array.from(viewsOfBalls(geometry, anglesDegrees(geometry), BALLS).flatMap((view) => [...view]));
const psnr = (values, truth) => scoreSlice("sparse", withValues(truth, values), truth).psnrDb;
const gain = (values, { artifact, truth }) => psnr(values, truth) - psnr(artifact.values, truth);
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

describe("the parts", () => {
  test("a filter of any response scales each wave by it", () => {
    const geometry = parallelScan(200, 1, 5);
    const { bins } = geometry.detector;
    const waves = Float32Array.from({ length: 5 * bins }, (_, i) => Math.cos(0.5 * (1 + Math.floor(i / bins)) * i));
    const filtered = new ViewFilter(geometry, (f) => Math.cos(Math.PI * f) ** 2).filtered(waves);
    for (let view = 0; view < 5; view++) {
      const i = view * bins + 100;
      expect(filtered[i]).toBeCloseTo(waves[i] * Math.cos(0.25 * (view + 1)) ** 2, 3);
    }
  });

  test("noise is read from the projections, whatever the dose, and none is found where there is none", () => {
    const geometry = parallelScan(128, 2, 60);
    const { bins } = geometry.detector;
    const exact = analytic(geometry);
    expect(Math.max(...noiseOf(exact, bins))).toBe(0);
    fc.assert(
      fc.property(fc.integer({ min: 3000, max: 3e6 }), fc.boolean(), (photons, isClipped) => {
        const noisy = counted(exact, photons, new Random(photons)).map((p) => (isClipped ? Math.max(0, p) : p));
        const middle = bins >> 1;
        const ratio = noiseOf(noisy, bins)[middle] / (Math.exp(noisy[middle]) / photons);
        expect(ratio).toBeGreaterThan(0.7);
        expect(ratio).toBeLessThan(1.3);
      }),
      { seed: 1, numRuns: 20 },
    );
  });

  test.each([0.6, 1, 1.5])(
    "views are blurred as a full scan's reprojection is, with bins of %s pixels",
    (binPixels) => {
      const [dense, few] = [720, 30].map((views) => parallelScan(128, 2, views, binPixels));
      const [reprojected] = project(few, fbp(dense, [analytic(dense)]));
      const measured = analytic(few);
      expect(rmsDifference(asReprojected(few, measured), reprojected)).toBeLessThan(
        0.5 * rmsDifference(measured, reprojected),
      );
    },
  );

  test.each([parallelScan(128, 2, 40), fanScan(128, 2, 40, 400, 0.8, "flat")])(
    "consistency restores what an estimate lacks, where the estimate is unsure ($beam)",
    (geometry) => {
      const full = { ...geometry, angles: { ...geometry.angles, step: geometry.angles.step / 18, count: 720 } };
      const [truth] = reconstructIn({ rows: 128, columns: 128, spacingMm: 2 }, full, [analytic(full)]);
      const isHole = (i) => Math.hypot((i % 128) - 60, (i >> 7) - 80) < 5;
      const estimate = truth.values.map((hu, i) => hu - 900 * isHole(i));
      const consistency = new Consistency(viewsOf(geometry, analytic(geometry), WATER_PER_MM));
      const [even, informed] = [() => 10, (_, i) => (isHole(i) ? 200 : 5)].map((deviation) =>
        rmsDifference(consistency.apply(estimate, estimate.map(deviation), 6), truth.values),
      );
      expect(even).toBeLessThan(0.5 * rmsDifference(estimate, truth.values));
      expect(informed).toBeLessThan(even);
    },
  );

  test("the views are recovered from their FBP, and a wrong geometry leaves the streaks unexplained", () => {
    const scan = paperSparseCases(body(1, 128), [20])[0];
    const [image, estimate] = [scan.artifact.values, blur(scan.truth, 1)];
    const known = image.map(() => 1);
    const { rays, unexplained } = recoverViews(scan.geometry, image, known, estimate);
    expect(unexplained).toBeLessThan(0.05);
    const found = rays.map((value) => (value * WATER_PER_MM) / 1000);
    expect(rmsDifference(found, scan.projections)).toBeLessThan(0.003);
    expect(recoverViews(parallelScan(128, 2, 21), image, known, estimate).unexplained).toBeGreaterThan(0.5);
  });

  test.each([12, 60, 180, 240])("%s views are counted, though the streaks hold the edges of a gear", (views) => {
    const [{ artifact, truth }] = paperSparseCases(body(1, 512, 0.75), [views]);
    // Its flat sides flare up in a slow rhythm of their own, as a body's edges do.
    const sides = [...Array(9).keys()].map((k) => [Math.cos((Math.PI * k) / 9), Math.sin((Math.PI * k) / 9)]);
    const gear = truth.values.map((_, i) =>
      sides.every(([x, y]) => Math.abs(x * ((i % 512) - 255.5) + y * ((i >> 9) - 255.5)) < 150) ? 150 : 0,
    );
    const streaks = artifact.values.map((hu, i) => hu - truth.values[i] + gear[i]);
    expect(viewsBehind(withValues(artifact, streaks)).map(({ count }) => count)).toContain(views);
  });
});

describe("the shipped cascade", () => {
  let network;
  let r2net;
  /** Patients that training never saw, or without them, phantoms with noise. */
  let slices;
  const fromProjections = ({ artifact, geometry, projections }) =>
    cascadeFromProjections(network, artifact, { geometry, sinogram: projections, water: WATER_PER_MM });
  const scanned = (clean, geometry) => {
    const projections = lineIntegrals(clean, geometry);
    const { truth } = paperSparseCases(clean, [2])[0];
    return { geometry, projections, truth, artifact: reconstructIn(clean, geometry, [projections])[0] };
  };

  beforeAll(async () => {
    const open = async (method) => openNetwork(nativeRuntime("cpu", 2), await loadModel(method));
    [network, r2net] = [await open("cascade"), await open("r2net")];
    slices = process.env.DESTREAK_DATA
      ? spreadOver([...(await readPatients(shared("ct/clean/validation"), () => true)).values()], 5).map(restored)
      : [0, 1, 2].map((seed) => {
          const [slice, noise] = [body(seed, 512, 0.75), normals(512 ** 2, seed, 30)];
          const texture = blur(withValues(slice, noise), 0.8);
          return withValues(
            slice,
            blur(slice, 0.7).map((hu, i) => hu + texture[i]),
          );
        });
  });

  test("beats R²-Net at every view count, from the projections and from the image alone", async () => {
    for (const scan of paperSparseCases(slices[0], [30, 100, 240])) {
      const rival = gain(await r2net.run(scan.artifact), scan);
      const { values, views } = await correctSparse(network, scan.artifact);
      expect(views).toBe(anglesDegrees(scan.geometry).length);
      expect(gain(values, scan)).toBeGreaterThan(rival);
      expect(gain(await fromProjections(scan), scan)).toBeGreaterThan(rival);
    }
  });

  test("finds the views of another toolkit's detector and first angle, in an image that was clipped", async () => {
    const { rows, spacingMm } = slices[1];
    const { detector, ...rest } = parallelScan(rows, spacingMm, 50, 1.07);
    const scan = scanned(slices[1], {
      ...rest,
      detector: { ...detector, center: detector.bins / 2 + 0.2 },
      angles: { start: 1.1, step: 3.6, count: 50 },
    });
    const stored = scan.artifact.values.map((hu) => Math.max(-1024, Math.round(hu)));
    const { values, views } = await correctSparse(network, withValues(scan.artifact, stored));
    expect(views).toBe(50);
    expect(gain(values, scan)).toBeGreaterThan(8);
  });

  test("cleans a fan beam's image alone, and better with its geometry", async () => {
    const scan = scanned(slices[1], fanScan(slices[1].rows, slices[1].spacingMm, 60, 600));
    const [alone, told] = [
      await correctSparse(network, scan.artifact),
      await correctSparse(network, scan.artifact, { geometry: scan.geometry }),
    ];
    expect([alone.views, told.views]).toEqual([undefined, 60]);
    expect(gain(alone.values, scan)).toBeGreaterThan(5);
    expect(gain(told.values, scan)).toBeGreaterThan(gain(alone.values, scan) + 2);
  });

  test("does not force noise into the image", async () => {
    const scan = withPhotonNoise(paperSparseCases(slices[0], [60])[0], 1e5, new Random(1));
    const alone = gain((await correctSparse(network, scan.artifact, { views: 61 })).values, scan);
    expect(gain(await fromProjections(scan), scan)).toBeGreaterThan(alone + 1);
    expect(gain((await correctSparse(network, scan.artifact)).values, scan)).toBeGreaterThan(alone + 1);
  });

  test("does not force what lies outside a close-up into it", async () => {
    const whole = paperSparseCases(slices[0], [60])[0];
    const [artifact, truth] = [whole.artifact, whole.truth].map((slice) => ({
      ...slice,
      ...centred(slice, 200, 200, 0),
    }));
    const geometry = { ...whole.geometry, image: { ...whole.geometry.image, size: 200 } };
    const scan = { ...whole, artifact, truth, geometry };
    expect(gain(await fromProjections(scan), scan)).toBeGreaterThan(6);
    expect((await correctSparse(network, artifact)).views).toBeUndefined();
  });

  test("a 6 mm lesion of 40 HU keeps 70% of its contrast at 120 views", async () => {
    const kept = [];
    for (const [seed, slice] of slices.entries()) {
      const grid = { size: slice.rows, spacingMm: slice.spacingMm };
      const place = new Random(seed).pick(indicesOf(maskWhere(blur(slice, 4), (hu) => Math.abs(hu - 20) < 60)));
      const disc = coverage(grid, { ...centerOfPixel(grid, place), halfLength: 3, halfWidth: 3 });
      const sick = slice.values.map((hu, i) => hu + 40 * (disc.get(i) ?? 0));
      const scans = [sick, slice.values].map((values) => paperSparseCases(withValues(slice, values), [120])[0]);
      const contrast = ([a, b]) => average([...disc.keys()].map((i) => a[i] - b[i]));
      const outputs = [await fromProjections(scans[0]), await fromProjections(scans[1])];
      kept.push(contrast(outputs) / contrast(scans.map(({ truth }) => truth.values)));
    }
    expect(Math.min(...kept)).toBeGreaterThan(0.7);
    expect(median(kept)).toBeLessThan(1.2);
  });
});

test("sparse says what it held the slices to, and names a hint that does not fit", async () => {
  const input = await saveSlices(path("body.nii"), [body(1, 160), body(2, 160)]);
  await simulate({ kind: "sparse", input, output: path("few"), views: 24, photons: 1e7, oversample: 2 });
  const [artifact, geometry] = ["artifact.nii.gz", "geometry.json"].map((name) => path("few", name));
  const run = (...args) => destreak("sparse", artifact, "-o", path("out.nii"), "--force", ...args);
  for (const hint of [[], ["--views", 24], ["--geometry", geometry]]) {
    expect(await run(...hint)).toMatchObject({ status: 0, stdout: expect.stringMatching(/2 held to 24/) });
  }
  expect(await run("--views", 30)).toMatchObject({
    stdout: expect.stringMatching(/by the network alone/),
    stderr: expect.stringMatching(/2 slices are not a whole FBP of the scan that --views/),
  });

  writeFileSync(path("small.json"), JSON.stringify(parallelScan(128, 2, 24)));
  const options = { input: artifact, output: path("never.nii") };
  await expect(sparse({ ...options, geometry: path("small.json") })).rejects.toThrow(/128 x 128.*160 x 160/);
  await expect(sparse({ ...options, geometry, views: 24 })).rejects.toThrow(/not both/);
});

test("an empty slice and a tiny one come back finite and near what they were", async () => {
  const empty = withValues(body(1, 48), new Float32Array(48 * 48).fill(-1000));
  for (const [slice, mostHu] of [
    [empty, 10],
    [body(1, 5, 30), 1000],
  ]) {
    await sparse({ input: await saveSlices(path("odd.nii"), [slice]), output: path("odd-out.nii"), force: true });
    expect(largestDifference((await readScan(path("odd-out.nii"))).slices[0], slice.values)).toBeLessThan(mostHu);
  }
});

testWithData(
  "the measured tooth, which is not in HU, comes closer to its full scan from every third view",
  async () => {
    const file = (name) => shared(`ct/projections/tooth${name}`);
    const files = { input: file("-counts.npy"), flat: file("-flat.npy"), dark: file("-dark.npy") };
    const full = JSON.parse(readFileSync(file(".json"), "utf8"));
    const kept = Array.from({ length: 60 }, (_, i) => 3 * i);
    const projections = await Projections.open(files, full);
    const [sinogram] = await projections.sinograms(0, 1);
    await projections.close();
    writeFileSync(
      path("third.npy"),
      Buffer.concat([npyHeader([60, 640]), Buffer.from(pickViews(sinogram, 640, kept).buffer)]),
    );
    writeFileSync(path("third.json"), JSON.stringify({ ...full, angles: kept.map((view) => view * full.angles.step) }));

    const [truth] = fbp(full, [sinogram]);
    const error = async () => rmsDifference((await readScan(path("tooth.nii"))).slices[0], truth);
    const options = { input: path("third.npy"), geometry: path("third.json"), output: path("tooth.nii"), force: true };
    await reconstruct({ ...options, output: path("plain.nii") });
    await reconstruct(options);
    const plain = await error();
    await reconstruct({ ...options, sparse: true });
    expect(await error()).toBeLessThan(0.6 * plain);
    await sparse({ input: path("plain.nii"), geometry: options.geometry, output: path("tooth.nii"), force: true });
    expect(await error()).toBeLessThan(0.6 * plain);
  },
);
