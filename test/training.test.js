import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { beforeAll, expect, test } from "vitest";
import { metal, simulate, sparse, train } from "../dist/index.js";
import { gradients } from "../src/nn/gradients.ts";
import { readModel } from "../src/nn/model-file.ts";
import { Parameters } from "../src/nn/parameters.ts";
import { compile } from "../src/nn/runtime.ts";
import { nativeRuntime } from "../src/node/onnx-runtime.ts";
import { readTrainingData } from "../src/node/training-data.ts";
import { readCheckpoint } from "../src/training/checkpoint.ts";
import { stored } from "../src/training/data.ts";
import { RECIPES } from "../src/training/recipes/index.ts";
import { Random } from "../src/volume/random.ts";
import { body, destreak, largestDifference, saveSlices, scratch, start } from "./helpers.js";

const path = scratch();
const TINY = {
  "network.channels": 8,
  "network.recursions": 1,
  "network.stages": 2,
  crop: 32,
  views: [10],
  validationSlices: 2,
  warmUpSteps: 0,
};
const flags = (set) => Object.entries(set).flatMap(([name, value]) => ["--set", `${name}=${JSON.stringify(value)}`]);
const r2net = (run, options) =>
  train({ method: "r2net", clean: path("clean"), output: path(run), set: TINY, ...options });
const checkpoint = (run) => readCheckpoint(readFileSync(path(run, "checkpoint.onnx")));
const log = (run) => readFileSync(path(run, "log.jsonl"), "utf8").trim().split("\n").map(JSON.parse);

beforeAll(async () => {
  for (const seed of [1, 2, 3, 4]) {
    await saveSlices(path("clean", `patient${seed}.nii.gz`), [body(seed), body(seed + 10)]);
  }
  await saveSlices(path("clean", "patient1_later.nii.gz"), [body(20)]);
});

test("one mixed folder is sorted by its metal, with each patient's files on one side of the split", async () => {
  const withMetal = (seed) => ({ ...body(seed), values: body(seed).values.fill(3071, 2080, 2083) });
  await saveSlices(path("mixed", "a.nii"), [body(1), withMetal(1), withMetal(2)]);
  await saveSlices(path("mixed", "b.nii"), [body(2)]);
  await saveSlices(path("mixed", "b_later.nii"), [body(3), body(4), withMetal(3)]);
  const data = await readTrainingData({ clean: path("mixed"), metal: path("mixed") });
  expect([data.clean, data.validation].map((patients) => patients.map(({ length }) => length))).toEqual([[1], [3]]);
  expect(data.metal).toHaveLength(2);
});

test("R²-Net learns, logs, previews and keeps its best model; --from goes on from it", async () => {
  const seen = [];
  const result = await r2net("learns", { steps: 400, onProgress: (progress) => seen.push(progress) });
  const { validation } = log("learns").findLast((entry) => entry.best);
  expect(validation.psnrDb).toBeGreaterThan(validation.inputPsnrDb + 1);
  expect(result).toMatchObject({ steps: 400, bestPsnrDb: validation.psnrDb });
  expect(seen.at(-1)).toMatchObject({ step: 400, progress: 1, secondsLeft: 0 });
  expect(readdirSync(path("learns", "previews"))).toContain("step-0000400.png");
  expect(readModel(readFileSync(result.model), "r2net").facts.training).toMatchObject({ cleanPatients: 3, validation });

  // A rate that wrecks the weights must not cost the model that the run began with.
  const onward = await r2net("onward", { from: result.model, steps: 5, set: { ...TINY, rate: 0.5 } });
  expect(onward.bestPsnrDb).toBeCloseTo(validation.psnrDb, 3);
  expect(log("onward").at(-1).best).toBe(false);
});

test("a stopped run resumes to the very weights of one that never stopped", async () => {
  await r2net("straight", { steps: 30 });
  const controller = new AbortController();
  const onProgress = ({ step }) => step === 11 && controller.abort();
  await expect(r2net("stopped", { steps: 30, signal: controller.signal, onProgress })).rejects.toMatchObject({
    name: "AbortError",
  });
  expect(await r2net("stopped", { steps: 30, set: undefined })).toMatchObject({ resumedAt: 11, steps: 30 });
  expect(largestDifference(checkpoint("stopped").states[0].weights, checkpoint("straight").states[0].weights)).toBe(0);
  await expect(r2net("stopped", { steps: 40, set: { rate: 0.1 } })).rejects.toThrow(/other settings/);
  await expect(r2net("stopped", { method: "guided" })).rejects.toThrow(/a run of r2net/);
});

test.each([
  ["SIGINT", 130],
  ["SIGKILL", null],
])("the command resumes after %s, and stops on --minutes", async (signal, status) => {
  const args = ["train", "r2net", "--clean", path("clean"), "-o", path(signal), ...flags(TINY)];
  const { child, done } = start([...args, "--minutes", 3]);
  while (!existsSync(path(signal, "log.jsonl")) && child.exitCode === null) await setTimeout(20);
  child.kill(signal);
  expect((await done).status).toBe(status);
  const { step, seconds } = checkpoint(signal);
  const again = await destreak(...args, "--minutes", (seconds + 1) / 60);
  expect(again).toMatchObject({ status: 0, stdout: expect.stringContaining("model.onnx") });
  expect(checkpoint(signal).step).toBeGreaterThan(step);
  const steps = log(signal).map((entry) => entry.step);
  expect(steps).toEqual(steps.toSorted((a, b) => a - b));
});

test("a budget in core-minutes is spent in processor time, and can be raised", async () => {
  await r2net("metered", { coreMinutes: 0.01 });
  const { coreSeconds, step } = checkpoint("metered");
  expect(coreSeconds).toBeGreaterThanOrEqual(0.6);
  expect(await r2net("metered", { coreMinutes: 0.01 })).toMatchObject({ resumedAt: step, steps: step });
  expect((await r2net("metered", { coreMinutes: (coreSeconds + 0.5) / 60 })).steps).toBeGreaterThan(step);
});

test("unpaired crops reach the air as often in both domains, and older runs keep theirs at the metal", async () => {
  const { example, presets, schema } = RECIPES["beta-cyclegan"];
  const values = Float32Array.from({ length: 256 * 256 }, (_, i) => (i % 256 < 64 ? 0 : -1000));
  const slice = { rows: 256, columns: 256, spacingMm: 1, values };
  const drawCase = async () => ({ clean: slice, streaked: slice, metalPixels: [128 * 256 + 32] });
  const sharesInAir = async (settings) => {
    const random = new Random(1);
    const crops = [];
    for (let i = 0; i < 600; i++) crops.push(await example(drawCase, 4, settings, random));
    return ["clean", "streaked"].map((domain) => crops.filter((crop) => crop[domain][0] < 0).length / crops.length);
  };
  const { anywhereShare, ...older } = presets.cpu;
  for (const share of await sharesInAir(presets.cpu)) expect(share).toBeCloseTo(0.75 * anywhereShare, 1);
  for (const share of await sharesInAir(schema.parse(older))) expect(share).toBeCloseTo(0, 1);
});

test("with choices, clean crops hold as much bone as those at the metal", async () => {
  const { example, presets } = RECIPES["beta-cyclegan"];
  const values = Float32Array.from({ length: 128 * 128 }, (_, i) => (i % 128 < 32 ? 900 : 40));
  const slice = { rows: 128, columns: 128, spacingMm: 1, values };
  const drawCase = async () => ({ clean: slice, streaked: slice, metalPixels: [64 * 128 + 12] });
  const shareOfBone = async (cleanChoices) => {
    const random = new Random(2);
    const settings = { ...presets.cpu, anywhereShare: 0, cleanChoices };
    const pixels = [];
    for (let i = 0; i < 300; i++) pixels.push(...(await example(drawCase, 4, settings, random)).clean);
    return pixels.filter((hu) => hu === 900).length / pixels.length;
  };
  expect(await shareOfBone(1)).toBeCloseTo(0.25, 1);
  expect(await shareOfBone(32)).toBeGreaterThan(0.98);
});

test("asScannedShare is the share of clean slices that skip the simulation", () => {
  const { makeCase, presets } = RECIPES["beta-cyclegan"];
  const patients = [1, 2].map((seed) => [body(seed, 32, 4)]);
  const data = { clean: patients.map((slices) => slices.map(stored)), metal: [], validation: [] };
  const shareAsScanned = (asScannedShare) => {
    const random = new Random(3);
    const cases = Array.from({ length: 20 }, () => makeCase(data, { ...presets.cpu, asScannedShare }, random));
    return cases.filter(({ clean }) => largestDifference(clean.values, patients[0][0].values) === 0).length / 20;
  };
  expect([0, 1].map(shareAsScanned)).toEqual([0, 1]);
  expect(Math.abs(shareAsScanned(0.5) - 0.5)).toBeLessThan(0.3);
});

test("criticPace multiplies the critics' step, and leaves the generators' alone", async () => {
  const weightsAfterOneStep = async (criticPace) => {
    const set = { criticPace, validationSlices: 1, casesKept: 2, crop: 16, rate: 0.001, finalRate: 0.001 };
    const output = path(`pace${criticPace}`);
    await train({ method: "beta-cyclegan", clean: path("clean"), output, steps: 1, threads: 1, set });
    return checkpoint(`pace${criticPace}`).states.map(({ weights }) => weights);
  };
  const [slow, fast] = [await weightsAfterOneStep(1), await weightsAfterOneStep(3)];
  expect(largestDifference(slow[0], fast[0])).toBe(0);
  // Adam's first step moves each weight by the rate.
  expect(largestDifference(slow[1], fast[1])).toBeCloseTo(0.003 - 0.001, 5);
});

test("a loss that turns NaN stops the run, and the checkpoint stays good", async () => {
  await expect(r2net("nan", { steps: 50, set: { ...TINY, rate: 1e30 } })).rejects.toThrow(/NaN at step/);
  expect(checkpoint("nan").states[0].weights.every((weight) => Math.abs(weight) < 10)).toBe(true);
});

test("guided and cascade train, β-CycleGAN adapts from a warm start to two unpaired folders, and their models run", async () => {
  await simulate({ kind: "metal", input: path("clean", "patient2.nii.gz"), output: path("simulated") });
  const streaked = path("simulated", "artifact.nii.gz");
  const runs = {
    guided: { method: "guided", terms: ["refining", "finding"] },
    cascade: { method: "cascade", terms: ["error", "doubt"] },
    warm: { method: "beta-cyclegan", preset: "warm-start", terms: ["paired"] },
    adapted: {
      method: "beta-cyclegan",
      preset: "cpu-real",
      from: path("warm", "model.onnx"),
      metal: streaked,
      terms: ["cycle", "identity", "adversarial", "critics"],
    },
  };
  for (const [run, { terms, ...options }] of Object.entries(runs)) {
    const { method } = options;
    const { model } = await train({
      clean: path("clean"),
      output: path(run),
      steps: 3,
      set: { validationSlices: 1, casesKept: 2 },
      ...options,
    });
    for (const term of terms) expect(log(run).findLast((entry) => entry.loss)[term]).toBeGreaterThan(0);
    expect(readModel(readFileSync(path(run, "latest.onnx")), method).facts.training.steps).toBe(3);
    expect(
      await (method === "cascade" ? sparse : metal)({ model, views: 20, input: streaked, output: path(`${run}.nii`) }),
    ).toMatchObject({
      changedSlices: 2,
    });
  }
});

test("an adaptation that wrecks the model does not replace it", async () => {
  const set = { validationSlices: 1, casesKept: 2, rate: 0.05, "adam.averaging": 0 };
  const options = {
    clean: path("clean"),
    metal: path("simulated", "artifact.nii.gz"),
    from: "models/beta-cyclegan.onnx",
  };
  const { model } = await train({ method: "beta-cyclegan", ...options, output: path("wrecked"), steps: 3, set });
  expect(log("wrecked").at(-1).best).toBe(false);
  expect(readModel(readFileSync(model), "beta-cyclegan").facts.training.steps).toBe(0);
});

test.each([
  ["paper", 10, 1, 5],
  ["paper-real", 10, 10, 1],
])("β-CycleGAN's %s loss is Eq. 15 with λ = %d, β = %d, γ = %d", async (preset, lambda, beta, gamma) => {
  const recipe = RECIPES["beta-cyclegan"];
  const printed = recipe.presets[preset];
  const settings = {
    ...printed,
    network: { ...printed.network, widths: [2, 2] },
    critic: { ...printed.critic, widths: [2] },
  };
  const weights = new Parameters();
  const [generators, critics] = recipe.objectives(weights, [1, 1, 8, 8], settings);
  expect(gradients(generators.loss, generators.weights.tensors)).toHaveLength(generators.weights.tensors.length);
  // With no weights but the last biases, each network is a constant, and the losses can be worked out by hand.
  const values = weights.unpack(new Float32Array(weights.count));
  const [remove, add, cleanScore, streakedScore, x, y] = [0.1, 0.7, 0.2, 0.6, -0.25, 0.5];
  values["generators.remove.output.bias"].fill(remove);
  values["generators.add.output.bias"].fill(add);
  values["critics.clean.score.bias"].fill(cleanScore);
  values["critics.streaked.score.bias"].fill(streakedScore);
  const [clean, streaked] = [x, y].map((value) => new Float32Array(64).fill(1024 + 2048 * value));
  const program = await compile(nativeRuntime(), { generators: generators.loss, critics: critics.loss });
  const losses = await program.run({ ...values, clean, streaked });
  const [offClean, offStreaked] = [Math.abs(remove - x), Math.abs(add - y)];
  const fooling = (1 - cleanScore) ** 2 + (1 - streakedScore) ** 2;
  expect(losses.generators[0]).toBeCloseTo(
    lambda * (offClean + offStreaked / beta) + fooling + gamma * (offClean + offStreaked),
    4,
  );
  expect(losses.critics[0]).toBeCloseTo((fooling + cleanScore ** 2 + streakedScore ** 2) / 2, 5);
});

test("a run that cannot work is refused, and leaves nothing", async () => {
  mkdirSync(path("notes"));
  writeFileSync(path("notes", "thesis.txt"), "mine");
  await expect(r2net("notes")).rejects.toThrow(/no training run/);
  await expect(r2net("clean/run")).rejects.toThrow(/within the input/);
  await expect(r2net("never", { set: { "network.chanels": 8 } })).rejects.toThrow(/no setting "network.chanels"/);
  await expect(r2net("never", { clean: path("clean", "patient2.nii.gz") })).rejects.toThrow(/one patient/);
  await expect(r2net("never", { clean: path("notes") })).rejects.toThrow(/holds no CT series/);
  await expect(r2net("never", { device: "abacus" })).rejects.toThrow(/abacus/);
  expect(existsSync(path("never"))).toBe(false);
});
