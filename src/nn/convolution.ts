import { concat, depthToSpace, type Margins, pad, slice, spaceToDepth, split, transpose } from "./rearrange.ts";
import { broadcastTo, constant, integers, scalar, Tensor } from "./tensor.ts";

export interface ConvolutionOptions {
  bias?: Tensor;
  dilation?: number;
  /** Zeros around both rows and columns. By default the size is kept. */
  margins?: Margins;
}

/** Cross-correlation at stride 1 with a square kernel, [out, in, k, k]. Every other convolution is built on it. */
export function convolve(x: Tensor, kernel: Tensor, options: ConvolutionOptions = {}): Tensor {
  const [batch, channels, rows, columns] = x.shape;
  const [outputs, inputs, size] = kernel.shape;
  if (inputs !== channels) throw new Error(`a kernel for ${inputs} channels was given ${channels}`);
  const { bias, dilation = 1 } = options;
  const reach = (size - 1) * dilation;
  const [before, after] = options.margins ?? [Math.floor(reach / 2), Math.ceil(reach / 2)];
  const growth = before + after - reach;
  // On WebGPU, ONNX Runtime computes one pixel alone if the kernel is the image's size and no margin comes before.
  if (rows === size && columns === size && before === 0 && after > 0) {
    const wider = convolve(x, kernel, { ...options, margins: [1, after] });
    return slice(slice(wider, 2, 1, rows + growth), 3, 1, columns + growth);
  }
  return new Tensor([batch, outputs, rows + growth, columns + growth], {
    type: "Conv",
    inputs: bias ? [x, kernel, bias] : [x, kernel],
    attributes: { kernel_shape: [size, size], dilations: [dilation, dilation], pads: [before, before, after, after] },
    backward: (g) => [
      convolve(g, flipped(kernel), { dilation, margins: [reach - before, reach - after] }),
      kernelGradient(x, g, size, dilation, [before, after]),
      ...(bias ? [sumOverBatch(g.sum([2, 3])).reshape([outputs])] : []),
    ],
  });
}

/** Stride 2 with a 4 x 4 kernel and a margin of 1, which is a 2 x 2 convolution of the image's four phases. */
export function convolveDown(x: Tensor, kernel: Tensor, bias?: Tensor): Tensor {
  const [outputs, inputs] = kernel.shape;
  const byPhase = transpose(kernel.reshape([outputs, inputs, 2, 2, 2, 2]), [0, 3, 5, 1, 2, 4]);
  const phases = spaceToDepth(pad(x, { 2: [1, 1], 3: [1, 1] }), 2);
  return convolve(phases, byPhase.reshape([outputs, 4 * inputs, 2, 2]), { bias, margins: [0, 0] });
}

/**
 * The convolution of an image whose blocks of 2 x 2 pixels are folded into channels. In a stored model, which has any
 * size and no gradient, that is one convolution at stride 2, which spares two changes of layout.
 */
export function convolveFolded(x: Tensor, kernel: Tensor, bias: Tensor): Tensor {
  if (!Number.isNaN(x.shape[2])) return convolve(spaceToDepth(x, 2), kernel, { bias });
  const [outputs, , size] = kernel.shape;
  const spread = transpose(kernel.reshape([outputs, 2, 2, x.shape[1], size, size]), [0, 3, 4, 1, 5, 2]);
  return new Tensor(x.shape.with(1, outputs), {
    type: "Conv",
    inputs: [x, spread.reshape([outputs, x.shape[1], 2 * size, 2 * size]), bias],
    attributes: { kernel_shape: [2 * size, 2 * size], strides: [2, 2], pads: Array(4).fill(size - 1) },
  });
}

/** A 3 x 3 deconvolution at stride 2, which is one 2 x 2 convolution for each of the output's four phases. */
export function convolveUp(x: Tensor, kernel: Tensor, bias: Tensor): Tensor {
  const [outputs, inputs] = kernel.shape;
  // Along each axis, an even output takes taps 0 and 2 from the pixel before and its own; an odd one takes tap 1.
  const spread = (taps: Tensor, axis: number) => {
    const [first, middle, last] = split(taps, [1, 1, 1], axis);
    return concat([pad(first, { [axis]: [0, 1] }), last, middle], axis);
  };
  const taps = spread(spread(kernel, 2), 3).reshape([outputs, inputs, 2, 2, 2, 2]);
  const byPhase = transpose(taps, [3, 5, 0, 1, 2, 4]).reshape([4 * outputs, inputs, 2, 2]);
  return depthToSpace(convolve(x, byPhase, { bias: concat(Array(4).fill(bias), 0), margins: [1, 0] }), 2);
}

/** The mean of the part of an odd window that is inside the image, which has one channel. */
export function localMean(x: Tensor, size: number): Tensor {
  const box = constant(Array(size * size).fill(1), [1, 1, size, size]);
  return new Tensor(x.shape, {
    type: "AveragePool",
    inputs: [x],
    attributes: { kernel_shape: [size, size], pads: Array(4).fill(size >> 1) },
    backward: (g) => [convolve(g.over(convolve(broadcastTo(scalar(1), x.shape.with(0, 1)), box)), box)],
  });
}

function gather(x: Tensor, axis: number, indices: readonly number[]): Tensor {
  const shape = x.shape.with(axis, indices.length);
  return new Tensor(shape, { type: "Gather", inputs: [x, integers(indices)], attributes: { axis } });
}

function sumOverBatch(x: Tensor): Tensor {
  return x.shape[0] === 1 ? x : x.sum([0]);
}

/** The kernel of the adjoint: turned by 180°, with inputs and outputs swapped. */
function flipped(kernel: Tensor): Tensor {
  const [outputs, inputs, size] = kernel.shape;
  const backwards = Array.from({ length: size * size }, (_, tap) => size * size - 1 - tap);
  const turned = gather(transpose(kernel.reshape([outputs, inputs, size * size]), [2, 1, 0]), 0, backwards);
  return transpose(turned.reshape([size * size, inputs * outputs]), [1, 0]).reshape([inputs, outputs, size, size]);
}

/**
 * dK[o, i, r, c] = sum over pixels of g[o] shifted down by r, times x[i] shifted left by c. Stacking the shifts makes
 * that one matrix product, several times faster than the same sum written as a convolution.
 */
function kernelGradient(x: Tensor, g: Tensor, size: number, dilation: number, margins: Margins): Tensor {
  const [batch, inputs, rows] = x.shape;
  const [, outputs, , columns] = g.shape;
  const reach = (size - 1) * dilation;
  const stackShifts = (padded: Tensor, axis: number, length: number, start: (tap: number) => number) => {
    const shifts = Array.from({ length: size }, (_, tap) => slice(padded, axis, start(tap), length));
    return concat(shifts).reshape([batch, size * padded.shape[1], rows * columns]);
  };
  const paddedRows = pad(g, { 2: [reach - margins[0], reach - margins[1]] });
  const byRow = stackShifts(paddedRows, 2, rows, (tap) => reach - tap * dilation);
  const byColumn = stackShifts(pad(x, { 3: margins }), 3, columns, (tap) => tap * dilation);
  const product = new Tensor([batch, size * outputs, size * inputs], {
    type: "MatMul",
    inputs: [byRow, transpose(byColumn, [0, 2, 1])],
  });
  return transpose(sumOverBatch(product).reshape([size, outputs, size, inputs]), [1, 3, 0, 2]);
}
