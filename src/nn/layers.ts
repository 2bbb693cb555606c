import { convolve, convolveDown, convolveFolded, convolveUp } from "./convolution.ts";
import { sqrt, square } from "./elementwise.ts";
import type { Parameters } from "./parameters.ts";
import { spaceToDepth } from "./rearrange.ts";
import { mean, PIXELS } from "./reductions.ts";
import type { Tensor } from "./tensor.ts";

export interface LayerOptions {
  size?: number;
  dilation?: number;
  /** Scales the starting weights. With 0, a residual network starts as the identity. */
  gain?: number;
  bias?: boolean;
}

/** Xavier's uniform initialisation. */
function kernelOf(weights: Parameters, x: Tensor, channels: number, size: number, gain = 1): Tensor {
  const inputs = x.shape[1];
  const limit = gain * Math.sqrt(6 / ((inputs + channels) * size * size));
  return weights.get("kernel", [channels, inputs, size, size], (random) => random.uniform(-limit, limit));
}

function biasOf(weights: Parameters, channels: number): Tensor {
  return weights.get("bias", [channels], () => 0);
}

/** A convolution that keeps the size, 3 x 3 by default. */
export function conv(weights: Parameters, x: Tensor, channels: number, options: LayerOptions = {}): Tensor {
  const { size = 3, dilation, gain, bias = true } = options;
  const kernel = kernelOf(weights, x, channels, size, gain);
  return convolve(x, kernel, { dilation, bias: bias ? biasOf(weights, channels) : undefined });
}

/** A fully connected layer at each pixel: a 1 x 1 convolution. */
export function dense(weights: Parameters, x: Tensor, channels: number, gain?: number): Tensor {
  return conv(weights, x, channels, { size: 1, gain });
}

/** A 4 x 4 convolution that halves both sides. */
export function convDown(weights: Parameters, x: Tensor, channels: number): Tensor {
  return convolveDown(x, kernelOf(weights, x, channels, 4), biasOf(weights, channels));
}

/** A convolution of the image at half its size, with four times its channels. */
export function convFolded(weights: Parameters, x: Tensor, channels: number, size: number): Tensor {
  return convolveFolded(x, kernelOf(weights, spaceToDepth(x, 2), channels, size), biasOf(weights, channels));
}

/** A 3 x 3 deconvolution that doubles both sides. */
export function convUp(weights: Parameters, x: Tensor, channels: number): Tensor {
  return convolveUp(x, kernelOf(weights, x, channels, 3), biasOf(weights, channels));
}

/** Batch normalisation at a batch of one: each image is normalised by its own statistics. */
export function instanceNorm(weights: Parameters, x: Tensor): Tensor {
  const shape = [1, x.shape[1], 1, 1];
  const centred = x.minus(mean(x, PIXELS));
  const deviation = sqrt(mean(square(centred), PIXELS).plus(1e-5));
  const scale = weights.get("scale", shape, () => 1);
  return centred.times(scale.over(deviation)).plus(weights.get("shift", shape, () => 0));
}
