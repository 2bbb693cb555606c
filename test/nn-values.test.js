import { expect, test } from "vitest";
import { Adam, startingState } from "../src/nn/adam.ts";
import { convolve, convolveDown, convolveUp, localMean } from "../src/nn/convolution.ts";
import { softplus } from "../src/nn/elementwise.ts";
import { compile } from "../src/nn/runtime.ts";
import { elementCount, input } from "../src/nn/tensor.ts";
import { nativeRuntime } from "../src/node/onnx-runtime.ts";
import { largestDifference, normals } from "./helpers.js";

const runtime = nativeRuntime();

/** The definition, in loops. `source(position, tap)` is where an output position reads through a tap. */
function byDefinition({ x, kernel, bias }, [, inputs, rows, columns], size, outputShape, source) {
  const [, , outRows, outColumns] = outputShape;
  return Float32Array.from({ length: elementCount(outputShape) }, (_, at) => {
    const output = Math.floor(at / (outRows * outColumns));
    let sum = bias[output];
    for (let tap = 0; tap < inputs * size * size; tap++) {
      const row = source(Math.floor(at / outColumns) % outRows, Math.floor(tap / size) % size);
      const column = source(at % outColumns, tap % size);
      if (![row, column].every(Number.isInteger) || row < 0 || column < 0 || row >= rows || column >= columns) continue;
      sum +=
        kernel[output * inputs * size * size + tap] * x[(Math.floor(tap / size ** 2) * rows + row) * columns + column];
    }
    return sum;
  });
}

const dilated = (x, kernel, bias) => convolve(x, kernel, { bias, dilation: 2 });

test.each([
  ["a dilated convolution", dilated, 3, 3, [6, 8], (at, tap) => at + 2 * tap - 2],
  ["the same in channel blocks", dilated, 32, 3, [6, 8], (at, tap) => at + 2 * tap - 2],
  ["a convolution at stride 2", convolveDown, 3, 4, [3, 4], (at, tap) => 2 * at + tap - 1],
  ["a deconvolution at stride 2", convolveUp, 3, 3, [12, 16], (at, tap) => (at + tap - 2) / 2],
])("%s equals its definition", async (_, operation, channels, size, outputSize, source) => {
  const shapes = { x: [1, channels, 6, 8], kernel: [16, channels, size, size], bias: [16] };
  const values = Object.fromEntries(
    Object.entries(shapes).map(([name, shape], i) => [name, normals(elementCount(shape), i)]),
  );
  const y = operation(...Object.entries(shapes).map(([name, shape]) => input(name, shape)));
  expect(y.shape).toEqual([1, 16, ...outputSize]);
  const result = await (await compile(runtime, { y })).run(values);
  expect(largestDifference(result.y, byDefinition(values, shapes.x, size, y.shape, source))).toBeLessThan(1e-4);
});

test("softplus is ln(1 + e^x), also far out, and a local mean counts only what is inside the image", async () => {
  const x = Float32Array.of(-200, -20, -1, 0, 1, 20, 200);
  const row = input("x", [1, 1, 1, x.length]);
  const { soft, mean } = await (await compile(runtime, { soft: softplus(row), mean: localMean(row, 3) })).run({ x });
  expect(
    largestDifference(
      soft,
      x.map((value) => Math.log1p(Math.exp(value))),
    ),
  ).toBeLessThan(1e-5);
  expect(largestDifference(mean, [-110, -221 / 3, -7, 0, 7, 221 / 3, 110])).toBeLessThan(1e-4);
});

test("Adam follows Kingma and Ba's Algorithm 1, on the mean of the workers' gradients", async () => {
  const [beta1, beta2, rate] = [0.5, 0.99, 0.01];
  const adam = await Adam.create(runtime, [[5]], 2, { beta1, beta2, clipNorm: 0, averaging: 0 });
  let state = startingState(normals(5, 0));
  const expected = [...state.weights].map((weight) => ({ weight, m: 0, v: 0 }));
  for (let step = 1; step <= 6; step++) {
    const parts = [normals(5, step), normals(5, 100 + step)];
    ({ state } = await adam.step(state, parts, step, rate));
    for (const [i, one] of expected.entries()) {
      const g = (parts[0][i] + parts[1][i]) / 2;
      one.m = beta1 * one.m + (1 - beta1) * g;
      one.v = beta2 * one.v + (1 - beta2) * g * g;
      one.weight -= (rate * (one.m / (1 - beta1 ** step))) / (Math.sqrt(one.v / (1 - beta2 ** step)) + 1e-8);
    }
  }
  expect(
    largestDifference(
      state.weights,
      expected.map(({ weight }) => weight),
    ),
  ).toBeLessThan(1e-6);
  expect(state.average).toEqual(state.weights);
});

test("Adam clips a long gradient, and averages the weights", async () => {
  const adam = await Adam.create(runtime, [[2]], 1, { beta1: 0, beta2: 0.9, clipNorm: 1, averaging: 0.5 });
  const { state, norm } = await adam.step(startingState(new Float32Array(2)), [Float32Array.of(30, 40)], 1000, 0.1);
  expect(norm).toBeCloseTo(50);
  expect(largestDifference(state.momentum, [0.6, 0.8])).toBeLessThan(1e-6);
  expect(state.average[0]).toBeCloseTo(state.weights[0] / 2);
});

test("an orthogonal step moves a kernel equally far in its strong and its weak directions, and a bias as Adam does", async () => {
  const settings = { beta1: 0, beta2: 0.9, clipNorm: 0, averaging: 0, orthogonal: true };
  const adam = await Adam.create(runtime, [[25, 16, 1, 1], [1]], 1, settings);
  // A diagonal matrix's singular values are its entries, here from 1 to 16.
  const gradient = new Float32Array(401).fill(7, 400);
  for (let i = 0; i < 16; i++) gradient[17 * i] = i + 1;
  const { weights } = (await adam.step(startingState(new Float32Array(401)), [gradient], 1, 1)).state;
  for (const [i, weight] of weights.entries())
    expect(Math.abs(weight + Math.sign(gradient[i]))).toBeLessThan(gradient[i] ? 0.35 : 1e-6);
});

test("a device that is not there is an error that names it", async () => {
  const x = input("x", [1]);
  await expect(compile(nativeRuntime("abacus"), { y: x.plus(1) })).rejects.toThrow(/device "abacus"/);
});
