import { describe, expect, test } from "vitest";
import { rmsDifference } from "../src/evaluation/metrics.ts";
import { metal, readScan, sparse } from "../src/index.ts";
import { Parameters } from "../src/nn/parameters.ts";
import { elementCount, inOrder } from "../src/nn/tensor.ts";
import { fastest, timeDevices } from "../src/node/devices.ts";
import { writeScan } from "../src/node/io/write-scan.ts";
import { nativeRuntime } from "../src/node/onnx-runtime.ts";
import { paperMetalCase, paperSparseCases } from "../src/simulation/paper-protocol.ts";
import { RECIPES } from "../src/training/recipes/index.ts";
import { compileGradients } from "../src/training/replica.ts";
import { Random } from "../src/volume/random.ts";
import { volumeOf } from "../src/volume/volume.ts";
import { body, destreak, normals, scratch } from "./helpers.js";

const at = scratch();
const saved = async (name, slices) => {
  await writeScan(at(name), volumeOf(slices), "test");
  return at(name);
};

test("a GPU is chosen only if it beats all cores together", () => {
  expect(fastest({ cpu: 0.08, webgpu: 0.01, cuda: 0.005 }, 4)).toBe("cuda");
  expect(fastest({ cpu: 0.08, webgpu: 0.01 }, 16)).toBe("cpu");
  expect(fastest({ cpu: 0.08, webgpu: 2 }, 1)).toBe("cpu");
  expect(fastest({}, 2)).toBe("cpu");
});

test("the trial of devices times the CPU", async () => {
  expect((await timeDevices()).cpu).toBeGreaterThan(0);
});

test("a command says where its networks run, and refuses a missing device though no slice needs it", async () => {
  const clean = await saved("clean.nii", [body(1)]);
  expect((await destreak("metal", clean, "-o", at("default.nii"))).stderr).toMatch(
    /^Networks run on cpu\.\nNo metal.*\n$/,
  );
  expect((await destreak("metal", clean, "-o", at("li.nii"), "--method", "li")).stderr).toMatch(/^No metal.*\n$/);
  const { status, stderr } = await destreak("metal", clean, "-o", at("never.nii"), "--device", "abacus");
  expect([status, stderr]).toEqual([1, expect.stringMatching(/device "abacus"/)]);
});

const device = process.env.DESTREAK_DEVICE;

describe.skipIf(!device)("DESTREAK_DEVICE agrees with the CPU", () => {
  test.each([
    ["guided", metal],
    ["beta-cyclegan", metal],
    ["cascade", sparse],
    ["r2net", sparse],
  ])("in the result of %s", async (method, command) => {
    const caseOf = (seed) =>
      command === metal ? paperMetalCase(body(seed), new Random(seed)) : paperSparseCases(body(seed), [20])[0];
    const input = await saved(
      `${method}.nii`,
      [1, 2, 3, 4].map((seed) => caseOf(seed).artifact),
    );
    const results = [];
    for (const where of ["cpu", device]) {
      const output = at(`${method}-${where}.nii`);
      expect((await command({ input, output, method, views: 20, device: where })).changedSlices).toBe(4);
      results.push((await readScan(output)).slices);
    }
    for (const [i, values] of results[0].entries()) expect(rmsDifference(values, results[1][i])).toBeLessThan(0.05);
  });

  test.each(Object.keys(RECIPES))("in the gradients of %s", async (method) => {
    const [recipe, weights] = [RECIPES[method], new Parameters()];
    const objectives = recipe.objectives(weights, [1, 1, 32, 32], recipe.presets.cpu);
    const inputs = inOrder(objectives.map(({ loss }) => loss)).filter(({ source }) => source.input);
    // Weights that start at zero would leave most gradients zero.
    const nudges = normals(weights.count, 1, 0.01);
    const values = {
      ...Object.fromEntries(
        inputs.map(({ source, shape }, i) => [source.input, normals(elementCount(shape), i).map((x) => Math.exp(x))]),
      ),
      ...weights.unpack(weights.initialise(new Random(0)).map((value, i) => value + nudges[i])),
    };
    const results = [];
    for (const where of ["cpu", device]) {
      results.push(await (await compileGradients(nativeRuntime(where), objectives)).run(values));
    }
    for (const i of objectives.keys()) {
      const [ours, theirs] = results.map((result) => result[`gradient${i}`]);
      expect(rmsDifference(ours, theirs) / rmsDifference(ours, new Float32Array(ours.length))).toBeLessThan(1e-3);
    }
  });
});
