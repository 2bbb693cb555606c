// Our side of networks.js, in a process of its own as the peer's is.
import { Adam, startingState } from "../../dist/nn/adam.js";
import { loadModel } from "../../dist/node/models.js";
import { nativeRuntime } from "../../dist/node/onnx-runtime.js";
import { compileGradients } from "../../dist/training/replica.js";
import { Random } from "../../dist/volume/random.js";
import { load, medianSeconds, save } from "./exchange.js";
import { objectivesOf } from "./networks.js";

const { method, training, inputs, weights, rank } = JSON.parse(process.argv[3]);
const runtime = nativeRuntime("cpu");
const loaded = (shapes) => Object.fromEntries(Object.keys(shapes).map((name) => [name, load(name)]));

async function inference() {
  const session = await runtime.open((await loadModel(method)).bytes);
  const feeds = Object.entries(inputs).map(([name, shape]) => [name, { values: load(name), shape }]);
  // In guided's file, the finder rests meanwhile.
  const idle = { image: { values: new Float32Array(1), shape: [1, 1, 1, 1] } };
  return async () => (await session.run({ ...(method === "guided" && idle), ...Object.fromEntries(feeds) })).output;
}

async function trainingStep() {
  const { objectives, settings } = objectivesOf(method);
  const [program, batch] = [await compileGradients(runtime, objectives), loaded(inputs)];
  const states = objectives.map((objective) =>
    startingState(objective.weights.initialise(new Random(0), loaded(weights))),
  );
  const shapes = objectives.map((objective) => objective.weights.tensors.map(({ shape }) => shape));
  const plain = { ...settings.adam, orthogonal: false };
  const optimisers = await Promise.all(shapes.map((each) => Adam.create(runtime, each, 1, plain)));
  return async () => {
    const named = objectives.map((objective, i) => objective.weights.unpack(states[i].weights));
    const results = await program.run(Object.assign({}, batch, ...named));
    const updates = await Promise.all(
      optimisers.map((adam, i) => adam.step(states[i], [results[`gradient${i}`]], 1, 1e-5)),
    );
    return Float32Array.of(results.loss[0], updates[0].norm);
  };
}

const work = await (training ? trainingStep : inference)();
const result = await work();
if (rank === 0) save("ours", result);
console.log(JSON.stringify({ seconds: await medianSeconds(work) }));
