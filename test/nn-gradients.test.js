import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { adnRemoval } from "../src/networks/adn.ts";
import { attentionUnet } from "../src/networks/attention-unet.ts";
import { ddNet } from "../src/networks/dd-net.ts";
import { patchGan } from "../src/networks/patch-gan.ts";
import { r2net } from "../src/networks/r2net.ts";
import { smallUnet } from "../src/networks/small-unet.ts";
import { tightFrameUnet } from "../src/networks/tight-frame-unet.ts";
import { convolve, convolveDown, convolveUp, localMean } from "../src/nn/convolution.ts";
import { abs, clip, leakyRelu, relu, sigmoid, softplus, sqrt, square, tanh } from "../src/nn/elementwise.ts";
import { gradients } from "../src/nn/gradients.ts";
import { instanceNorm } from "../src/nn/layers.ts";
import { Parameters } from "../src/nn/parameters.ts";
import {
  averagePool,
  concat,
  depthToSpace,
  maxPool,
  pad,
  slice,
  spaceToDepth,
  split,
  transpose,
} from "../src/nn/rearrange.ts";
import { max, mean } from "../src/nn/reductions.ts";
import { compile } from "../src/nn/runtime.ts";
import { broadcastTo, constant, elementCount, input, total } from "../src/nn/tensor.ts";
import { nativeRuntime } from "../src/node/onnx-runtime.ts";
import { Random } from "../src/volume/random.ts";
import { dot, normals } from "./helpers.js";

const runtime = nativeRuntime(process.env.DESTREAK_DEVICE);

/** Compares each variable's gradient with finite differences of the output along random directions. */
async function checkGradients(output, variables, values, { steps = [2e-3], oneSided = false, tolerance = 5e-3 } = {}) {
  const weights = normals(elementCount(output.shape), 99);
  const loss = mean(output.times(constant(weights, output.shape))).times(weights.length);
  const backward = await compile(runtime, { ...gradients(loss, variables) });
  const forward = await compile(nativeRuntime(), { output });
  const exact = await backward.run(values);
  for (const [i, variable] of variables.entries()) {
    const name = variable.source.input;
    expect(exact[i].length).toBe(values[name].length);
    for (const seed of [1, 2]) {
      const direction = normals(values[name].length, 10 * i + seed).map((value) => Math.max(-2, Math.min(2, value)));
      const at = async (distance) => {
        const moved = values[name].map((value, k) => value + distance * direction[k]);
        return dot((await forward.run({ ...values, [name]: moved })).output, weights);
      };
      const errors = [];
      for (const step of steps) {
        for (const [from, to] of oneSided
          ? [
              [0, step],
              [-step, 0],
            ]
          : [[-step, step]]) {
          const numeric = ((await at(to)) - (await at(from))) / (to - from);
          const scale = Math.sqrt(dot(exact[i], exact[i])) + Math.abs(numeric) + 0.05;
          errors.push(Math.abs(dot(exact[i], direction) - numeric) / scale);
        }
      }
      expect(Math.min(...errors), name).toBeLessThan(tolerance);
    }
  }
  await Promise.all([forward.release(), backward.release()]);
}

/** Shuffled, evenly spaced values that miss zero, so that no small step crosses a kink or changes a maximum. */
function apart(count, seed) {
  const keys = normals(count, seed);
  const order = [...keys.keys()].sort((a, b) => keys[a] - keys[b]);
  return Float32Array.from(order, (rank) => ((rank - Math.floor(count / 2) + 0.5) * 3) / count);
}

function checkOperation(operation, shapes, options) {
  const variables = shapes.map((shape, i) => input(`x${i}`, shape));
  const values = Object.fromEntries(shapes.map((shape, i) => [`x${i}`, apart(elementCount(shape), i)]));
  return checkGradients(operation(...variables), variables, values, options);
}

const image = [2, 3, 4, 6];
const linear = { steps: [0.1], tolerance: 1e-3 };

// biome-ignore format: one operation a line
const OPERATIONS = {
  maxPool: [maxPool, [image]],
  plus: [(a, b) => a.plus(b), [image, [3, 1, 1]]],
  minus: [(a, b) => b.minus(a), [image, [2, 1, 4, 1]]],
  times: [(a, b) => a.times(b), [image, [6]]],
  over: [(a, b) => a.over(b.plus(3)), [image, [1, 3, 1, 6]]],
  reshape: [(x) => x.reshape([6, 24]), [image]],
  sum: [(x) => x.sum([0, 2]), [image]],
  broadcastTo: [(x) => broadcastTo(x, image), [[2, 1, 4, 1]]],
  relu: [relu, [image]],
  leakyRelu: [leakyRelu, [image]],
  sigmoid: [sigmoid, [image]],
  softplus: [softplus, [image]],
  tanh: [tanh, [image]],
  abs: [abs, [image]],
  sqrt: [(x) => sqrt(x.plus(2)), [image]],
  square: [square, [image]],
  clip: [(x) => clip(x, -0.5, 1), [image]],
  "mean over axes": [(x) => mean(x, [2, 3]), [image]],
  "mean of all": [(x) => mean(x), [image]],
  "max over pixels": [(x) => max(x, [2, 3]), [image]],
  "max over channels": [(x) => max(x, [1]), [image]],
  "max with ties": [(x) => max(concat([x, x]), [1]), [image]],
  transpose: [(x) => transpose(x, [2, 0, 3, 1]), [image]],
  concat: [(a, b) => concat([a, b, a]), [image, [2, 1, 4, 6]]],
  slice: [(x) => slice(x, 3, 1, 4), [image]],
  "overlapping slices": [(x) => slice(x, 3, 0, 4).times(slice(x, 3, 2, 4)), [image]],
  split: [(x) => split(x, [1, 1, 1]).reduce((a, b) => tanh(a).times(b)), [image]],
  "split with an unused part": [(x) => total(split(x, [1, 1, 1]).slice(0, 2)), [image]],
  pad: [(x) => pad(x, { 2: [1, 0], 3: [2, 3] }), [image]],
  spaceToDepth: [(x) => spaceToDepth(x, 2), [image]],
  depthToSpace: [(x) => depthToSpace(x, 2), [[2, 8, 3, 2]]],
  averagePool: [averagePool, [image]],
  localMean: [(x) => localMean(x, 5), [[2, 1, 4, 6]], linear],
  convolveDown: [convolveDown, [image, [5, 3, 4, 4], [5]], linear],
  convolveUp: [convolveUp, [image, [5, 3, 3, 3], [5]], linear],
  "convolveUp from 2 x 2": [convolveUp, [[2, 3, 2, 2], [5, 3, 3, 3], [5]], linear],
  "convolve in channel blocks": [(x, k, bias) => convolve(x, k, { bias, dilation: 2 }), [[2, 16, 5, 7], [32, 16, 3, 3], [32]], linear],
};

describe("gradients match finite differences", () => {
  test.each(Object.keys(OPERATIONS))("%s", (name) => checkOperation(...OPERATIONS[name]));

  test("convolve, at any size, dilation and margin", () => {
    const small = fc.integer({ min: 1, max: 3 });
    const side = fc.integer({ min: 7, max: 10 });
    return fc.assert(
      fc.asyncProperty(
        small,
        small,
        small,
        small,
        small,
        side,
        side,
        fc.nat(),
        fc.nat(),
        (batch, inputs, outputs, size, dilation, rows, columns, a, b) => {
          const margins = [a, b].map((margin) => margin % ((size - 1) * dilation + 1));
          const shapes = [[batch, inputs, rows, columns], [outputs, inputs, size, size], [outputs]];
          return checkOperation((x, kernel, bias) => convolve(x, kernel, { bias, dilation, margins }), shapes, linear);
        },
      ),
    );
  });

  const unet = { widths: [4, 8], attention: true, normalise: false, residual: true, fold: 2, detailGain: 2 };
  test.each([
    ["instanceNorm", instanceNorm],
    [
      "R²-Net",
      (weights, x) => total(r2net(weights, x, { channels: 4, recursions: 2, stages: 2, fold: 2, detailGain: 2 })),
    ],
    ["attention U-Net", (weights, x) => attentionUnet(weights, x, unet)],
    ["DD-Net", (weights, x) => ddNet(weights, x, { ...unet, growth: 2, bottleneck: 2, kernel: 3, levels: 1 })],
    ["tight-frame U-Net", (weights, x) => tightFrameUnet(weights, x, unet)],
    ["ADN", (weights, x) => adnRemoval(weights, x, { ...unet, blocks: 1, kernel: 3 })],
    ["small U-Net", (weights, x) => smallUnet(weights, x, [4, 4], 2)],
    ["PatchGAN", (weights, x) => patchGan(weights, x, { widths: [4, 4], normalise: true, detailGain: 2 })],
  ])("%s, in each of its weights", (_, network) => {
    const weights = new Parameters();
    const x = input("x", [1, 1, 8, 8]);
    const output = network(weights, x);
    const noise = normals(weights.count, 5, 0.1);
    const values = weights.unpack(weights.initialise(new Random(3)).map((value, i) => value + noise[i]));
    // In a whole network some ReLU's kink is always near, but only to one side.
    const options = { steps: [1e-3, 2e-4], oneSided: true, tolerance: 0.02 };
    return checkGradients(output, [x, ...weights.tensors], { ...values, x: normals(64, 4) }, options);
  });
});
