import { openNetwork } from "../../nn/model-file.ts";
import { firstStage } from "../../sparse/cascade.ts";
import type { Footprint } from "../experiments/footprint.ts";
import { loadModel } from "../models.ts";
import { nativeRuntime } from "../onnx-runtime.ts";

const [method, path] = process.argv.slice(2);
const model = await loadModel(method, path);
const network = await openNetwork(nativeRuntime(), model);
const run = (side: number) => {
  const image = { rows: side, columns: side, values: new Float32Array(side * side) };
  return method === "cascade" ? firstStage(network, image) : network.run(image);
};
await run(16);
const before = process.memoryUsage.rss();
await run(512);
const peakMb = Math.max(0, Math.round((1024 * process.resourceUsage().maxRSS - before) / 1e6));
const began = performance.now();
await run(512);
const weights = Object.values(model.weights).reduce((count, { length }) => count + length, 0);
console.log(JSON.stringify({ weights, peakMb, seconds: (performance.now() - began) / 1000 } satisfies Footprint));
