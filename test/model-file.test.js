import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { openNetwork, readModel, writeStored } from "../src/nn/model-file.ts";
import { emitOnnx } from "../src/nn/onnx.ts";
import { Parameters } from "../src/nn/parameters.ts";
import { compile } from "../src/nn/runtime.ts";
import { input } from "../src/nn/tensor.ts";
import { nativeRuntime } from "../src/node/onnx-runtime.ts";
import { exportModel } from "../src/training/model-export.ts";
import { RECIPES } from "../src/training/recipes/index.ts";
import { Random } from "../src/volume/random.ts";
import { largestDifference, normals } from "./helpers.js";

const runtime = nativeRuntime();
const presets = ["r2net", "beta-cyclegan", "adn", "dd-net", "tight-frame-unet"].flatMap((method) => [
  [method, "cpu"],
  [method, "paper"],
]);

test.each(presets)("a %s model of preset %s equals its training graph, and takes any size", async (method, preset) => {
  const settings = RECIPES[method].presets[preset];
  const parameters = new Parameters();
  const { output } = RECIPES[method].model(parameters, [32, 48], settings);
  const noise = normals(parameters.count, 1, 0.01);
  const weights = parameters.unpack(parameters.initialise(new Random(1)).map((value, i) => value + noise[i]));
  const model = readModel(exportModel({ method, settings }, weights, { steps: 7 }).bytes, method);
  expect(model.facts).toMatchObject({
    normalisation: settings.normalisation,
    network: settings.network,
    training: { steps: 7 },
  });
  for (const name of Object.keys(weights)) expect(largestDifference(model.weights[name], weights[name])).toBe(0);

  const network = await openNetwork(runtime, model);
  const image = normals(32 * 48, 2, 300);
  const expected = (await (await compile(runtime, { output })).run({ ...weights, image })).output;
  expect(largestDifference(expected, image)).toBeGreaterThan(1);
  expect(largestDifference(await network.run({ rows: 32, columns: 48, values: image }), expected)).toBeLessThan(0.5);
  for (const [rows, columns] of [
    [1, 1],
    [37, 21],
    [50, 65],
  ]) {
    expect(await network.run({ rows, columns, values: normals(rows * columns, 3, 300) })).toHaveLength(rows * columns);
  }
});

test("files of another kind or of a newer format are refused, saying which", () => {
  const graph = { output: input("image", [1]) };
  const shipped = readFileSync("models/r2net.onnx");
  const refusals = [
    [new TextEncoder().encode("weights"), /not an ONNX file/],
    [new Uint8Array(), /not an ONNX file/],
    [shipped.subarray(0, 5000), /cut short/],
    [emitOnnx(graph), /ONNX file, but not a destreak model/],
    [writeStored("checkpoint", {}, graph, {}), /a destreak checkpoint, not a model/],
    [writeStored("model", { format: 2 }, graph, {}), /format 2.*upgrade/],
    [writeStored("model", {}, graph, {}), /damaged/],
    [shipped, /model for r2net, not for beta-cyclegan/],
  ];
  for (const [bytes, cause] of refusals) expect(() => readModel(bytes, "beta-cyclegan")).toThrow(cause);
});
