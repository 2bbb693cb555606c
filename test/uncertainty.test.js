import { existsSync, writeFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { metal, readScan } from "../dist/index.js";
import { Parameters } from "../src/nn/parameters.ts";
import { ANY } from "../src/nn/tensor.ts";
import { writeScan } from "../src/node/io/write-scan.ts";
import { paperMetalCase } from "../src/simulation/paper-protocol.ts";
import { exportModel } from "../src/training/model-export.ts";
import { RECIPES } from "../src/training/recipes/index.ts";
import { withValues } from "../src/volume/image.ts";
import { outsideInscribedCircle, replaced } from "../src/volume/masks.ts";
import { Random } from "../src/volume/random.ts";
import { moved, volumeOf } from "../src/volume/volume.ts";
import { body, destreak, largestDifference, saveSlices, scratch } from "./helpers.js";

const path = scratch();
const SIZE = 64;
const { artifact, mask } = paperMetalCase(body(5, SIZE), new Random(5));
const padding = outsideInscribedCircle(artifact);
const slices = [withValues(artifact, replaced(artifact.values, padding, -3024)), body(6, SIZE)];
const masks = [mask, new Uint8Array(mask.length)].map((values) => withValues(artifact, new Float32Array(values)));

/** An untrained model: with a mask, the finder is not used, and the refiner's deviation is positive. */
function saveModel(name, uncertainty) {
  const settings = RECIPES.guided.presets.cpu;
  const plan = { method: "guided", settings: { ...settings, network: { ...settings.network, uncertainty } } };
  const parameters = new Parameters();
  RECIPES.guided.model(parameters, [ANY, ANY], plan.settings);
  writeFileSync(path(name), exportModel(plan, parameters.unpack(parameters.initialise(new Random(1))), {}).bytes);
}

async function computeUncertainty(name, options) {
  const [input, output, uncertainty] = [name, `${name}-out`, `${name}-sigma`].map((stem) => path(`${stem}.nii`));
  await metal({ input, output, uncertainty, model: path("model.onnx"), mask: path("mask.nii"), ...options });
  return (await readScan(uncertainty)).slices;
}

let axialUncertainty;

beforeAll(async () => {
  saveModel("model.onnx", true);
  await saveSlices(path("axial.nii"), slices);
  await saveSlices(path("mask.nii"), masks);
  axialUncertainty = await computeUncertainty("axial");
});

test("the uncertainty is 0 on the implant, the padding and slices without metal, and positive elsewhere", () => {
  expect(axialUncertainty[0].every((sigma, i) => (mask[i] || padding[i] ? sigma === 0 : sigma > 0))).toBe(true);
  expect(axialUncertainty[1].every((sigma) => sigma === 0)).toBe(true);
});

test("the uncertainty of a rescaled scan is in the scan's own values", async () => {
  const toGrey = (slice) =>
    withValues(
      slice,
      slice.values.map((hu) => 2 * (hu + 1000)),
    );
  await saveSlices(path("grey.nii"), slices.map(toGrey));
  const [grey] = await computeUncertainty("grey", { scale: [0, 2040] });
  expect(
    largestDifference(
      grey.map((sigma) => sigma / 2),
      axialUncertainty[0],
    ),
  ).toBeLessThan(0.01);
});

test("the uncertainty of a coronal stack is that of its axial planes", async () => {
  const toCoronal = (planes) =>
    Array.from({ length: SIZE }, (_, row) =>
      Float32Array.from(planes.flatMap((values) => [...values.subarray(row * SIZE, (row + 1) * SIZE)])),
    );
  const positions = Array.from({ length: SIZE }, (_, row) => moved([0, 0, 0], [0, 2, 0], row));
  const placement = { ...volumeOf(slices), rows: 2, rowStep: [0, 0, -2], sliceStep: [0, 2, 0], positions };
  for (const [name, axial] of Object.entries({ coronal: slices, "coronal-mask": masks })) {
    await writeScan(
      path(`${name}.nii`),
      { ...placement, slices: toCoronal(axial.map(({ values }) => values)) },
      "test",
    );
  }
  const actual = await computeUncertainty("coronal", { mask: path("coronal-mask.nii") });
  for (const [row, expected] of toCoronal(axialUncertainty).entries()) {
    expect(largestDifference(actual[row], expected)).toBeLessThan(0.01);
  }
});

test("--uncertainty is rejected before any work for a method or model without that output", async () => {
  saveModel("plain.onnx", false);
  const options = { input: path("missing.nii"), output: path("never.nii"), uncertainty: path("never-sigma.nii") };
  await expect(metal({ ...options, model: path("plain.onnx") })).rejects.toMatchObject({
    name: "UsageError",
    message: expect.stringMatching(/uncertainty output.*plain.onnx has none/),
  });
  expect(
    await destreak(
      "metal",
      path("axial.nii"),
      "-o",
      options.output,
      "--method",
      "li",
      "--uncertainty",
      options.uncertainty,
    ),
  ).toMatchObject({ status: 2, stderr: expect.stringMatching(/requires the method guided/) });
  expect(existsSync(options.output)).toBe(false);
});

test("--uncertainty cannot overwrite the input", async () => {
  const input = path("axial.nii");
  const options = { input, output: path("never.nii"), uncertainty: input, model: path("model.onnx"), force: true };
  await expect(metal(options)).rejects.toThrow(/input/);
});
