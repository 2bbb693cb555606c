import { rmsDifference } from "../../dist/evaluation/metrics.js";
import { Parameters } from "../../dist/nn/parameters.js";
import { ANY } from "../../dist/nn/tensor.js";
import { loadModel, SHIPPED } from "../../dist/node/models.js";
import { RECIPES } from "../../dist/training/recipes/index.js";
import { cut } from "../../dist/volume/image.js";
import { Random } from "../../dist/volume/random.js";
import { sliceOf } from "../../dist/volume/volume.js";
import { phantomSeries } from "../tools.js";
import { ask, askOnEachCore, CORES, load, save } from "./exchange.js";

const SIZE = 512;

export function objectivesOf(method) {
  const [recipe, weights] = [RECIPES[method], new Parameters()];
  const settings = recipe.presets.cpu;
  const shape = [settings.batch, 1, settings.crop, settings.crop];
  return { objectives: recipe.objectives(weights, shape, settings), weights, settings, shape };
}

/** Saves the shipped model's weights for a peer, with fresh ones where it has none. Gives their shapes. */
export async function saveWeights(method, weights = new Parameters()) {
  RECIPES[method].model(weights, [ANY, ANY], RECIPES[method].presets.cpu);
  const arrays = weights.unpack(weights.initialise(new Random(0), (await loadModel(method)).weights));
  for (const [name, values] of Object.entries(arrays)) save(name, values);
  return Object.fromEntries(weights.tensors.map(({ source, shape }) => [source.input, shape]));
}

/** Each input is its shape and its images, of which a number stands for one of that value. */
function saveInputs(inputs) {
  for (const [name, [shape, images]] of Object.entries(inputs)) {
    const filled = images.map((image) => image.values ?? new Float32Array(shape[2] * shape[3]).fill(image));
    save(name, Buffer.concat(filled.map(({ buffer }) => Buffer.from(buffer))));
  }
  return Object.fromEntries(Object.entries(inputs).map(([name, [shape]]) => [name, shape]));
}

async function compared(work, task, describe) {
  const ours = await askOnEachCore("our-networks.js", task);
  const rows = [];
  for (const best of [false, true]) {
    const theirs = await (best ? askOnEachCore : ask)("networks.py", { ...task, best }, CORES);
    const [peer, apart] = [
      `PyTorch ${theirs.version}, ${best ? "best" : "default"}`,
      describe(load("ours"), load("theirs")),
    ];
    rows.push({ work, peer, ours: ours.seconds, theirs: theirs.seconds, apart });
  }
  return rows;
}

const phantomPair = () => [0, 1].map(sliceOf.bind(undefined, phantomSeries(2, 1)));

export async function* inference() {
  const [streaked, clean] = phantomPair();
  const channels = (...images) => [[1, images.length, SIZE, SIZE], images];
  const inputs = {
    guided: { guides: channels(clean, streaked, clean, clean, 0) },
    cascade: { inputs: channels(streaked, streaked, 50, 0, 0) },
  };
  for (const method of SHIPPED) {
    const task = {
      method,
      training: false,
      weights: await saveWeights(method),
      inputs: saveInputs(inputs[method] ?? { image: channels(streaked) }),
    };
    yield* await compared(`inference, ${method}`, task, (a, b) => `${rmsDifference(a, b).toPrecision(1)} HU`);
  }
}

export async function* training() {
  for (const method of ["beta-cyclegan", "r2net"]) {
    const { weights, shape } = objectivesOf(method);
    const [batch, , side] = shape;
    const [streaked, clean] = phantomPair().map((slice) => [
      shape,
      Array.from({ length: batch }, (_, i) => cut(slice, 100 + 50 * i, 200, side, side, 0)),
    ]);
    const errorHu = [[batch, 1, 1, 1], Array(batch).fill(100)];
    const inputs = saveInputs(method === "r2net" ? { sparse: streaked, dense: clean, errorHu } : { clean, streaked });
    const task = { method, training: true, weights: await saveWeights(method, weights), inputs };
    const percent = (ours, theirs, i) => `${Math.abs(100 * (theirs[i] / ours[i] - 1)).toFixed(2)}%`;
    const describe = (a, b) => `loss ${percent(a, b, 0)}, gradient ${percent(a, b, 1)}`;
    yield* await compared(`training step, ${method}`, task, describe);
  }
}
