// Prints how long one network takes on the CPU, and on each other device that gives the same result.

import { rmsDifference } from "../../evaluation/metrics.ts";
import { openNetwork } from "../../nn/model-file.ts";
import { firstStage } from "../../sparse/cascade.ts";
import { Random } from "../../volume/random.ts";
import { loadModel } from "../models.ts";
import { nativeRuntime } from "../onnx-runtime.ts";

const SIDE = 512;
const MOST_APART_HU = 0.1;

const model = await loadModel("cascade");
const random = new Random(0);
const image = { rows: SIDE, columns: SIDE, values: new Float32Array(SIDE * SIDE).map(() => random.uniform(-200, 200)) };

let expected: Float32Array | undefined;
for (const device of ["cpu", "cuda", "webgpu", "dml", "coreml"]) {
  const network = await openNetwork(nativeRuntime(device), model).catch(() => undefined);
  const first = await (network && firstStage(network, image).catch(() => undefined));
  if (!network || !first) continue;
  expected ??= first.output;
  if (rmsDifference(first.output, expected) > MOST_APART_HU) continue;
  const began = performance.now();
  await firstStage(network, image);
  console.log(`${device} takes ${(performance.now() - began) / 1000}`);
}
