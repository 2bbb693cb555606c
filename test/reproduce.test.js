import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { decode } from "fast-png";
import { beforeAll, expect, test } from "vitest";
import { metal, reproduce, simulate, sparse } from "../dist/index.js";
import { footprintOf } from "../dist/node/experiments/footprint.js";
import { figureOf } from "../src/evaluation/tables.ts";
import { fromHaarBand, haarBands } from "../src/networks/tight-frame-unet.ts";
import { Parameters } from "../src/nn/parameters.ts";
import { compile } from "../src/nn/runtime.ts";
import { input, total } from "../src/nn/tensor.ts";
import { metalAndBone } from "../src/node/experiments/real-metal.ts";
import { fold, readSplits } from "../src/node/experiments/splits.ts";
import { nativeRuntime } from "../src/node/onnx-runtime.ts";
import { RECIPES } from "../src/training/recipes/index.ts";
import { body, destreak, dot, largestDifference, normals, saveSlices, scratch } from "./helpers.js";

const path = scratch();
const quick = { data: path("clean"), minutes: 1e-4, threads: 1, set: { crop: 32, casesKept: 1, validationSlices: 1 } };

beforeAll(async () => {
  for (const seed of [1, 2, 3, 4, 5]) await saveSlices(path("clean", `patient${seed}.nii`), [body(seed, 48, 3)]);
  await simulate({ kind: "metal", input: path("clean", "patient2.nii"), output: path("case") });
});

test("the Haar bands keep an image's energy, and add up to it", async () => {
  const bands = haarBands(input("x", [1, 3, 4, 6]));
  const program = await compile(nativeRuntime(), { ...bands, whole: total(bands.map(fromHaarBand)) });
  const x = normals(72, 1);
  const { whole, ...parts } = await program.run({ x });
  expect(largestDifference(whole, x)).toBeLessThan(1e-5);
  expect(Object.values(parts).reduce((sum, part) => sum + dot(part, part), 0)).toBeCloseTo(dot(x, x), 3);
});

test("DD-Net as printed has its paper's 562,000 weights", () => {
  const { model, presets } = RECIPES["dd-net"];
  const weights = new Parameters();
  model(weights, [64, 64], presets.paper);
  expect(Math.abs(weights.count / 562000 - 1)).toBeLessThan(0.015);
});

test("ADN's loss is LSGAN and 20 times its four L1 terms", async () => {
  const { objectives, presets } = RECIPES.adn;
  const { network, critic } = presets.paper;
  const settings = { ...presets.paper, network: { ...network, widths: [2, 2] }, critic: { ...critic, widths: [2] } };
  const weights = new Parameters();
  const [{ loss }] = objectives(weights, [1, 1, 8, 8], settings);
  // With no weights but the last biases, each decoder draws a constant, and the critics score 0.
  const values = weights.unpack(new Float32Array(weights.count));
  const [drawnClean, drawnStreaked, x, y] = [0.1, 0.7, -0.25, 0.5];
  values["generators.cleanDecoder.output.bias"].fill(drawnClean);
  values["generators.artifactDecoder.output.bias"].fill(drawnStreaked);
  const [clean, streaked] = [x, y].map((value) => new Float32Array(64).fill(1024 + 2048 * value));
  const result = await (await compile(nativeRuntime(), { loss })).run({ ...values, clean, streaked });
  const terms = [drawnStreaked - y, drawnClean - x, y - drawnClean - (drawnStreaked - x), drawnClean - x];
  expect(result.loss[0]).toBeCloseTo(2 + 20 * terms.reduce((sum, term) => sum + Math.abs(term), 0), 3);
});

test("no patient is in two splits, and each is in one fold", async () => {
  const splits = await readSplits(path("clean"));
  const everyone = Object.values(splits).flat();
  expect([splits.train.length, new Set(everyone).size, everyone.length]).toEqual([3, 5, 5]);
  expect(new Set([0, 1, 2, 3, 4].flatMap((index) => fold(everyone, index)[1])).size).toBe(5);
});

test("the spread is over patients, and the mean over slices", () => {
  const scores = (...all) => all.map((psnrDb) => ({ psnrDb, ssim: 1, rmseHu: 50 - psnrDb }));
  expect(figureOf([scores(31, 28, 36, 33), scores(40)])).toEqual({
    psnrDb: 33.6,
    ssim: 1,
    spreadDb: Math.sqrt(32),
    medianHu: 17,
    worstHu: 22,
  });
});

test("on real metal, the implant and the bone away from it are measured, and not the streaks beside it", async () => {
  const huAt = (row, column) => {
    const distance = Math.hypot(row - 32, column - 16);
    return distance < 3 ? 3000 : distance < 8 ? 1200 : column > 50 ? 800 : 40;
  };
  const values = Float32Array.from({ length: 64 * 64 }, (_, i) => huAt(i >> 6, i % 64));
  const slice = { rows: 64, columns: 64, spacingMm: 2, values };
  expect(await metalAndBone([slice], ({ artifact }) => artifact.values.map((hu) => hu / 2))).toEqual([1500, 400]);
});

test("the first paper's tables and pictures are written, after a stop too, and its rivals run with --model", async () => {
  const options = { ...quick, paper: "beta-cyclegan", metal: path("case", "artifact.nii.gz"), output: path("first") };
  const controller = new AbortController();
  const onProgress = ({ task }) => task === "training adn" && controller.abort();
  await expect(reproduce({ ...options, signal: controller.signal, onProgress })).rejects.toThrow(/abort/);
  const finished = readFileSync(path("first/models/cyclegan/checkpoint.onnx"));
  const { tables, panels, report } = await reproduce(options);
  expect(readFileSync(path("first/models/cyclegan/checkpoint.onnx")).equals(finished)).toBe(true);

  const [withMetal, without, training, real] = tables.map(({ rows }) => rows);
  expect(withMetal.NMAR[0].psnrDb).toBeGreaterThan(withMetal.input[0].psnrDb);
  // With the bypass off, even a generator that has taken one step changes a clean slice.
  expect([without.LI[0].psnrDb, without.ADN[0].psnrDb < 200]).toEqual([Infinity, true]);
  expect(Object.keys(training)).toHaveLength(8);
  expect(real["without CBAM"][0]).toBeGreaterThan(2000);
  expect(readFileSync(report, "utf8")).toMatch(/\| ADN \| [\d.]+ ± .* \| 29.95 \/ 0.888 \|/);
  expect(Object.keys(panels)).toHaveLength(6);
  for (const name of Object.keys(panels)) expect(decode(readFileSync(path("first", name))).width % 48).toBe(0);

  const input = path("case", "artifact.nii.gz");
  const model = path("first/models/adn/model.onnx");
  expect(await metal({ input, model, output: path("adn.nii") })).toMatchObject({ changedSlices: 1 });
  await expect(metal({ input, method: "adn", output: path("never.nii") })).rejects.toThrow(/no weights ship for adn/);
  await expect(reproduce({ ...quick, paper: "r2net", output: path("first") })).rejects.toThrow(/another paper/);
});

test("the second paper's tables are written by the command", async () => {
  const flags = Object.entries(quick.set).flatMap(([name, value]) => ["--set", `${name}=${value}`]);
  const args = ["--data", quick.data, "-o", path("second"), "--minutes", quick.minutes, "--threads", 1, ...flags];
  expect(await destreak("reproduce", "r2net", ...args)).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/of 8 claims held/),
  });
  const [views, ablation, folds, costs] = JSON.parse(readFileSync(path("second/results.json"), "utf8")).tables;
  expect(views.rows.FBP[1].psnrDb).toBeGreaterThan(views.rows.FBP[0].psnrDb);
  expect([ablation, folds].map(({ rows }) => Object.keys(rows).length)).toEqual([4, 6]);
  expect(costs.rows["R²-Net"].every((figure) => figure > 0)).toBe(true);
  const model = path("second/models/dd-net/model.onnx");
  expect(await sparse({ input: path("case", "truth.nii.gz"), model, output: path("dd.nii") })).toMatchObject({
    slices: 1,
  });
});

test("a network's memory leaves out that of the process that asks", async () => {
  const ballast = Buffer.alloc(1e9, 1);
  const { peakMb } = await footprintOf("beta-cyclegan", "models/beta-cyclegan.onnx");
  expect(peakMb).toBeGreaterThan(5);
  expect(peakMb).toBeLessThan(ballast.length / 2e6);
});

test("a folder that holds something else is left alone", async () => {
  await saveSlices(path("mine", "scan.nii"), [body(1)]);
  writeFileSync(path("mine", "results.md"), "mine");
  await expect(reproduce({ ...quick, paper: "r2net", output: path("mine") })).rejects.toThrow(/no experiment/);
  await expect(reproduce({ ...quick, paper: "r2net", data: path("mine"), output: path("no") })).rejects.toThrow(
    /too few/,
  );
  expect([readFileSync(path("mine", "results.md"), "utf8"), existsSync(path("no"))]).toEqual(["mine", false]);
});
