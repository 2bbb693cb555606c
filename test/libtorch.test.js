import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { Libtorch } from "../src/backends/libtorch/binding.ts";
import { GRADIENT_RULES } from "../src/backends/libtorch/gradient-rules.ts";
import { findLibtorchDirectory } from "../src/backends/libtorch/library.ts";
import { DeviceModel } from "../src/backends/libtorch/network.ts";
import { DeviceProgram } from "../src/backends/libtorch/program.ts";
import { getCropViews, SampleCache, uploadSample } from "../src/backends/libtorch/sample-cache.ts";
import { SampleQueue } from "../src/backends/libtorch/sample-queue.ts";
import { openStream } from "../src/backends/libtorch/stream.ts";
import { TrainingStep } from "../src/backends/libtorch/training-step.ts";
import { ADAM_SCALARS, Adam, getAdamScalars, startingState } from "../src/nn/adam.ts";
import { Parameters } from "../src/nn/parameters.ts";
import { ANY, elementCount } from "../src/nn/tensor.ts";
import { nativeRuntime } from "../src/node/onnx-runtime.ts";
import { readCheckpoint } from "../src/training/checkpoint.ts";
import { cutWindow } from "../src/training/crops.ts";
import { exportModel } from "../src/training/model-export.ts";
import { RECIPES } from "../src/training/recipes/index.ts";
import { buildGradientGraph, compileGradients } from "../src/training/replica.ts";
import { Random } from "../src/volume/random.ts";
import { body, describeWith, destreak, dot, normals, saveSlices, scratch, start } from "./helpers.js";

const getPath = scratch();
const recipe = RECIPES.guided;
const settings = {
  ...recipe.presets.gpu,
  network: { ...recipe.presets.gpu.network, finderWidths: [16, 16], refinerWidths: [16, 24] },
  finderCrop: 32,
};
const OVERRIDES = {
  executor: "libtorch",
  "network.finderWidths": [8, 8],
  "network.refinerWidths": [16, 16],
  crop: 32,
  finderCrop: 32,
  batch: 4,
  casesKept: 4,
  validationSlices: 1,
  warmUpSteps: 0,
  rate: 0.003,
};
const getTrainArguments = (run, ...rest) => [
  ...["train", "guided", "--preset", "gpu", "--clean", getPath("clean"), "-o", getPath(run), "--threads", 1, ...rest],
  ...Object.entries(OVERRIDES).flatMap(([name, value]) => ["--set", `${name}=${JSON.stringify(value)}`]),
];

const mapEntries = (object, transform) =>
  Object.fromEntries(Object.entries(object).map(([name, value], i) => [name, transform(value, name, i)]));

function computeRelativeError(actual, expected) {
  expect(actual.length).toBe(expected.length);
  const difference = actual.map((value, i) => value - expected[i]);
  return Math.sqrt(dot(difference, difference) / dot(expected, expected));
}

/** With noise added to the weights, because the output layers start at zero and would block every other gradient. */
function createProblem(uncertainty = true) {
  const network = { ...settings.network, uncertainty };
  const objectives = recipe.objectives(new Parameters(), [2, 1, 32, 32], { ...settings, network });
  const vectors = objectives.map(({ weights }, i) => {
    const noise = normals(weights.count, i, 0.01);
    return weights.initialise(new Random(i)).map((value, index) => value + noise[index]);
  });
  const weights = Object.assign({}, ...objectives.map((objective, i) => objective.weights.unpack(vectors[i])));
  const createBatch = (shapes) =>
    mapEntries(shapes, (shape, name, i) => {
      const values = normals(elementCount(shape), 10 + i, 1000);
      return weights[name] ?? (["lossWeight", "implant"].includes(name) ? values.map((value) => value > 0) : values);
    });
  return { objectives, vectors, weights, createBatch };
}

beforeAll(async () => {
  for (const seed of [1, 2, 3]) await saveSlices(getPath("clean", `patient${seed}.nii.gz`), [body(seed)]);
});

test("training names DESTREAK_LIBTORCH if the library is missing", async () => {
  const environment = { ...process.env, DESTREAK_LIBTORCH: getPath("empty") };
  const { status, stderr } = await start(getTrainArguments("missing", "--steps", 1), environment).done;
  expect(status).toBe(1);
  expect(stderr).toMatch(/libtorch_cpu.so not found.*DESTREAK_LIBTORCH/);
});

test("the sample queue skips a rare failure and rethrows a persistent one", async () => {
  const createQueue = (isFailing) =>
    new SampleQueue([
      (index) => new Promise((resolve, reject) => setTimeout(isFailing(index) ? reject : resolve, 1, index)),
    ]);
  const queue = createQueue((index) => index === 1);
  expect((await queue.takeSamples(3)).slice(0, 3)).toEqual([0, 2, 3]);
  await queue.stop();
  await expect(createQueue(() => true).takeSamples(1)).rejects.toBe(4);
});

describeWith(findLibtorchDirectory(), "libtorch", () => {
  let torch;
  beforeAll(() => {
    torch = new Libtorch("cpu");
  });

  test.each([
    ["float32", 1e-4],
    ["bfloat16", 0.05],
  ])("guided's losses and gradients in %s match ONNX Runtime's", async (dataType, tolerance) => {
    // With random weights, a few pixels at the deviation's lower bound dominate its gradient, and rounding flips them.
    const { objectives, createBatch } = createProblem(dataType === "float32");
    const program = new DeviceProgram(torch, buildGradientGraph(objectives, GRADIENT_RULES), dataType === "bfloat16");
    const inputs = createBatch(program.inputShapes);
    const expected = await (await compileGradients(nativeRuntime(), objectives)).run(inputs);
    const actual = program.run(mapEntries(inputs, (values, name) => torch.upload(values, program.inputShapes[name])));
    for (const [name, values] of Object.entries(expected)) {
      expect(computeRelativeError(torch.download(actual[name]), values), name).toBeLessThan(tolerance);
    }
  });

  test("two Muon steps change the state as they do on ONNX Runtime", async () => {
    const { objectives, vectors, createBatch } = createProblem();
    const step = new TrainingStep(torch, openStream(torch, false), objectives, settings.adam, false);
    const batch = createBatch(step.inputShapes);
    for (const [name, values] of Object.entries(batch)) torch.write(step.inputs[name], values);
    let states = vectors.map(startingState);
    step.writeStates(states);
    const program = await compileGradients(nativeRuntime(), objectives);
    const getShapes = ({ weights }) => weights.tensors.map(({ shape }) => shape);
    const optimisers = await Promise.all(
      objectives.map((objective) => Adam.create(nativeRuntime(), getShapes(objective), 1, settings.adam)),
    );
    for (const stepNumber of [1, 2]) {
      const scalars = getAdamScalars(settings.adam, stepNumber, 1e-3);
      torch.write(step.scalars, Float32Array.from(objectives.flatMap(() => ADAM_SCALARS.map((name) => scalars[name]))));
      step.recording.replay();
      const weights = objectives.map((objective, i) => objective.weights.unpack(states[i].weights));
      const results = await program.run(Object.assign({}, batch, ...weights));
      const updates = optimisers.map((adam, i) => adam.step(states[i], [results[`gradient${i}`]], stepNumber, 1e-3));
      states = (await Promise.all(updates)).map(({ state }) => state);
    }
    for (const [i, state] of step.readStates().entries()) {
      for (const [name, initial] of Object.entries(startingState(vectors[i]))) {
        const [actual, expected] = [state, states[i]].map((all) => all[name].map((value, j) => value - initial[j]));
        expect(computeRelativeError(actual, expected), name).toBeLessThan(0.01);
      }
    }
    step.release();
  });

  test("a model matches ONNX Runtime at an odd size, and omits the outputs of an idle input", async () => {
    const { weights } = createProblem();
    const parameters = new Parameters();
    const model = new DeviceModel(torch, recipe.model(parameters, [ANY, ANY], settings));
    const uploaded = parameters.layout.map(({ name, shape }) => [name, torch.upload(weights[name], shape)]);
    const run = model.createRunner(Object.fromEntries(uploaded));
    const createFeed = (shape) => ({ shape, values: normals(elementCount(shape), 1, 1000) });
    const feeds = { image: createFeed([1, 1, 21, 30]), guides: createFeed([1, 5, 37, 26]) };
    const session = await nativeRuntime().open(exportModel({ method: "guided", settings }, weights, {}).bytes);
    const actual = await run(feeds);
    for (const [name, values] of Object.entries(await session.run(feeds))) {
      expect(computeRelativeError(actual[name], values), name).toBeLessThan(1e-5);
    }
    expect(Object.keys(await run({ ...feeds, guides: createFeed([1, 5, 1, 1]) }))).toEqual(["logOdds"]);
  });

  test("every cached sample's crops equal cutWindow's in all eight orientations, as the ring wraps around", () => {
    const cache = new SampleCache(torch, 1500, 4);
    const random = new Random(1);
    const planesById = [];
    for (let id = 0; id < 20; id++) {
      const [rows, columns] = [8 + random.index(12), 8 + random.index(12)];
      planesById.push([0, 1].map((plane) => normals(rows * columns, 2 * id + plane, 200).map(Math.trunc)));
      cache.insert(uploadSample(torch, { id, rows, columns, planes: planesById[id] }));
      expect(cache.samples.at(-1).metadata.id).toBe(id);
      expect(cache.samples.length).toBeLessThanOrEqual(4);
      for (const sample of cache.samples) {
        const windows = Array.from({ length: 8 }, (_, bits) => {
          const [flipRows, flipColumns, transpose] = [1, 2, 4].map((bit) => (bits & bit) > 0);
          return { top: 1, left: 3, side: 5, flipRows, flipColumns, transpose };
        });
        const planeIndices = [1, 0];
        const views = Float64Array.from(windows.flatMap((window) => getCropViews(sample, { planeIndices, window })));
        const expected = windows.flatMap((window) =>
          planeIndices.flatMap((index) => [
            ...cutWindow({ ...sample.metadata, values: planesById[sample.metadata.id][index] }, window),
          ]),
        );
        expect([...torch.download(cache.gatherCrops(torch.upload(views), [8, 2, 5, 5]))]).toEqual(expected);
      }
    }
    cache.release();
  });

  test("a run resumes from its checkpoint, updates both networks and logs its sample count", async () => {
    const readLog = () => readFileSync(getPath("run", "log.jsonl"), "utf8").trim().split("\n").map(JSON.parse);
    expect(await destreak(...getTrainArguments("run", "--steps", 1))).toMatchObject({ status: 0 });
    const readRun = () => readCheckpoint(readFileSync(getPath("run", "checkpoint.onnx")));
    const initialStates = readRun().states;
    const { status, stderr } = await destreak(...getTrainArguments("run", "--steps", 8));
    expect([status, stderr]).toEqual([0, expect.stringContaining("Resumed from step 1.")]);
    const { step, states } = readRun();
    expect(step).toBe(8);
    for (const [i, { weights }] of states.entries()) {
      expect(computeRelativeError(weights, initialStates[i].weights)).toBeGreaterThan(1e-3);
    }
    expect(readLog().at(-2).cases).toBeGreaterThanOrEqual(4);
  });
});
