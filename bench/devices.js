// Times the shipped methods and their training steps on a device, beside the CPU.
// Usage: node bench/devices.js webgpu
import { join } from "node:path";
import { rmsDifference } from "../dist/evaluation/metrics.js";
import { metal, readScan, sparse } from "../dist/index.js";
import { Parameters } from "../dist/nn/parameters.js";
import { elementCount, inOrder } from "../dist/nn/tensor.js";
import { timeDevices } from "../dist/node/devices.js";
import { writeScan } from "../dist/node/io/write-scan.js";
import { nativeRuntime } from "../dist/node/onnx-runtime.js";
import { RECIPES } from "../dist/training/recipes/index.js";
import { compileGradients } from "../dist/training/replica.js";
import { Random } from "../dist/volume/random.js";
import { fewViewSeries, phantomSeries, printTable, processor, scratchFolder, timed } from "./tools.js";

const SLICES = 64;
const STEPS = 3;
const devices = ["cpu", process.argv[2]];
const folder = scratchFolder();
console.log(`${processor()}\nThe trial of devices, in seconds: ${JSON.stringify(await timeDevices())}\n`);

const series = [];
for (const [command, scan, methods] of [
  [metal, phantomSeries(SLICES, SLICES), ["guided", "beta-cyclegan"]],
  [sparse, fewViewSeries(SLICES), ["cascade", "r2net"]],
]) {
  const [input, output] = ["input", "output"].map((name) => join(folder, name));
  await writeScan(input, scan, "phantom");
  for (const method of methods) {
    const [seconds, results] = [[], []];
    for (const device of devices) {
      seconds.push(await timed(() => command({ input, output, method, device, force: true })));
      results.push((await readScan(output)).slices[0]);
    }
    series.push([method, ...seconds, rmsDifference(...results).toFixed(3)]);
  }
}
printTable([`seconds for ${SLICES} slices`, ...devices, "HU apart"], series);

async function stepMs(device, method, shape) {
  const [recipe, weights, random] = [RECIPES[method], new Parameters(), new Random(0)];
  const objectives = recipe.objectives(weights, shape, recipe.presets.cpu);
  const values = weights.unpack(weights.initialise(random));
  for (const { source, shape } of inOrder(objectives.map(({ loss }) => loss))) {
    if (source.input) values[source.input] ??= new Float32Array(elementCount(shape)).map(() => random.uniform(1, 99));
  }
  const program = await compileGradients(nativeRuntime(device), objectives);
  // The first run compiles the kernels.
  await program.run(values);
  const seconds = await timed(async () => {
    for (let step = 0; step < STEPS; step++) await program.run(values);
  });
  await program.release();
  return (1000 * seconds) / STEPS;
}

const steps = [];
for (const method of ["beta-cyclegan", "r2net"]) {
  for (const [batch, side] of [
    [2, 48],
    [8, 96],
  ]) {
    const row = [`${method}, ${batch} crops of ${side}`];
    for (const device of devices) row.push(await stepMs(device, method, [batch, 1, side, side]));
    steps.push(row);
  }
}
printTable(["ms for the gradients", "one core", devices[1]], steps, 0);
