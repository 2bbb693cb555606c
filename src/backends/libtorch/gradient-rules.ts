import { convolve } from "../../nn/convolution.ts";
import type { GradientRules } from "../../nn/gradients.ts";
import { broadcastTo, constant, scalar, Tensor } from "../../nn/tensor.ts";

/** Gradients that map to libtorch's own kernels, instead of the decompositions that ONNX Runtime needs. */
export const GRADIENT_RULES: GradientRules = {
  Conv({ inputs: [x, kernel, bias], attributes }, gradient) {
    const inputs = [gradient, x, kernel];
    return [
      new Tensor(x.shape, { type: "ConvInputGradient", inputs, attributes }),
      new Tensor(kernel.shape, { type: "ConvKernelGradient", inputs, attributes }),
      ...(bias ? [gradient.sum([0, 2, 3]).reshape(bias.shape)] : []),
    ];
  },

  Relu: (_, gradient, output) => [new Tensor(output.shape, { type: "ReluGradient", inputs: [gradient, output] })],

  AveragePool(operation, gradient, output) {
    const { strides, kernel_shape: windowShape } = operation.attributes ?? {};
    if (strides) return undefined;
    // A local mean is a box sum divided by a count, and the box sum is self-adjoint. Pooling again avoids a
    // single-channel convolution of the whole batch, which cuDNN runs slowly.
    const [size] = windowShape as number[];
    const box = constant(Array(size * size).fill(1), [1, 1, size, size]);
    const counts = convolve(broadcastTo(scalar(1), output.shape.with(0, 1)), box);
    return [new Tensor(output.shape, { ...operation, inputs: [gradient.over(counts)] }).times(counts)];
  },
};
