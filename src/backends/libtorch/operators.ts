import type { Operation, Shape } from "../../nn/tensor.ts";
import type { DataType, Libtorch } from "./binding.ts";
import type { Handle, OperatorName } from "./dispatcher.ts";

/** Integer tensors (axes, sizes and margins) are evaluated on the host. */
export type Value = Handle | number[];

export interface OperatorCall {
  torch: Libtorch;
  /** The operands, split by kind. Each list keeps its order. */
  tensors: Handle[];
  integers: number[][];
  attributes: NonNullable<Operation["attributes"]>;
  /** Of the result. A size that is known only at run time is NaN. */
  shape: Shape;
  /** A float32 scalar on the device. */
  zero: Handle;
}

export type Operator = (call: OperatorCall) => Value;

const mapTo =
  (name: OperatorName): Operator =>
  ({ torch, tensors }) =>
    torch.call(name, ...tensors);

const getFloat = ({ attributes }: OperatorCall, name: string) => (attributes[name] as { float: number }).float;

function getWindowOptions({ attributes }: OperatorCall) {
  const lists = attributes as Record<string, number[] | undefined>;
  const { kernel_shape: size, strides = [1, 1], dilations = [1, 1], pads = [0, 0, 0, 0] } = lists;
  if (pads[0] !== pads[2] || pads[1] !== pads[3]) throw new Error(`libtorch requires symmetric pads, not [${pads}]`);
  return { size, strides, dilations, padding: pads.slice(0, 2) };
}

/** Stride, padding, dilation, transposed, output padding and group count. */
function getConvolutionOptions(call: OperatorCall) {
  const { strides, padding, dilations } = getWindowOptions(call);
  return [strides, padding, dilations, 0, [0, 0], 1];
}

function convolve(call: OperatorCall): Handle {
  const [x, kernel, bias] = call.tensors;
  const { size, strides, padding, dilations } = getWindowOptions(call);
  // cuDNN builds a plan for each new size in each thread, which takes longer than im2col and a matrix product do.
  if (call.shape.some(Number.isNaN) && dilations[0] === 1) {
    return call.torch.call("thnn_conv2d", x, kernel, size, bias, strides, padding);
  }
  return call.torch.call("convolution", x, kernel, bias, ...getConvolutionOptions(call));
}

/** `operandIndex` is 0 for the gradient of the input and 1 for that of the kernel. */
const differentiateConvolution =
  (operandIndex: number): Operator =>
  (call) => {
    const mask = [0, 1, 2].map((index) => Number(index === operandIndex));
    const values = [...call.tensors, undefined, ...getConvolutionOptions(call), mask];
    return call.torch.callWithResults("convolution_backward", 3, ...values)[operandIndex];
  };

/** Splits the axes of `x` as `parts`, and merges them in `order` into a channels-last image. */
function rearrangeBlocks(torch: Libtorch, x: Handle, parts: Shape, order: number[], channelsLastShape: Shape): Handle {
  const permuted = torch.call("permute", torch.call("reshape", x, parts), order);
  return torch.call("permute", torch.call("reshape", permuted, channelsLastShape), [0, 3, 1, 2]);
}

/** By operation type: the ONNX operators, and those that the gradient rules and the lowering add. */
export const OPERATORS: Record<string, Operator> = {
  Abs: mapTo("abs"),
  Clip: mapTo("clamp.Tensor"),
  Div: mapTo("div.Tensor"),
  Exp: mapTo("exp"),
  Log: mapTo("log"),
  MatMul: mapTo("matmul"),
  Mul: mapTo("mul.Tensor"),
  Relu: mapTo("relu"),
  Sigmoid: mapTo("sigmoid"),
  Sign: mapTo("sign"),
  Sqrt: mapTo("sqrt"),
  Tanh: mapTo("tanh"),
  Add: ({ torch, tensors: [a, b] }) => torch.add(a, b),
  Sub: ({ torch, tensors: [a, b] }) => torch.add(a, b, -1),
  Identity: ({ torch, tensors: [x] }) => torch.duplicate(x),
  // Graphs use it only as a step function; see `isPositive`.
  HardSigmoid: ({ torch, tensors: [x], zero }) => torch.call("heaviside", x, zero),
  // threshold_backward has a Scalar parameter, which the dispatcher's C interface cannot pass.
  ReluGradient: ({ torch, tensors: [gradient, y] }) => torch.call("mul.Tensor", gradient, torch.call("sign", y)),
  ToBfloat16: ({ torch, tensors: [x], shape }) => torch.convert(x, "bfloat16", shape.length === 4),
  ToFloat32: ({ torch, tensors: [x] }) => torch.convert(x, "float32"),

  MatMulAdd(call) {
    const [addend, a, b] = call.tensors;
    const dataType = (call.attributes.dataType ?? "float32") as DataType;
    return call.torch.multiplyAndAdd(addend, a, b, getFloat(call, "beta"), getFloat(call, "alpha"), dataType);
  },
  Conv: convolve,
  ConvInputGradient: differentiateConvolution(0),
  ConvKernelGradient: differentiateConvolution(1),
  AveragePool(call) {
    const { size, strides, padding } = getWindowOptions(call);
    return call.torch.call("avg_pool2d", call.tensors[0], size, strides, padding, 0, 0, undefined);
  },
  ReduceMean: ({ torch, tensors: [x], integers: [axes] }) => torch.call("mean.dim", x, axes, 1, undefined),
  ReduceSum: ({ torch, tensors: [x], integers: [axes] }) =>
    torch.call("sum.dim_IntList", x, axes, 1, torch.getConstant("dtype_float32")),

  Expand: ({ torch, tensors: [x], integers: [shape] }) => torch.call("expand", x, shape, 0),
  Reshape: ({ torch, tensors: [x], integers: [shape] }) => torch.call("reshape", x, shape),
  Transpose: ({ torch, tensors: [x], attributes }) => torch.call("permute", x, attributes.perm as number[]),
  Concat: ({ torch, tensors, integers, attributes }) =>
    tensors.length > 0 ? torch.call("cat", tensors, attributes.axis as number) : integers.flat(),
  Slice: ({ torch, tensors: [x], integers: [starts, ends, axes] }) =>
    axes.reduce((view, axis, i) => torch.call("narrow", view, axis, starts[i], ends[i] - starts[i]), x),
  Pad({ torch, tensors: [x], integers: [pads], attributes, shape }) {
    const margins = shape.flatMap((_, i) => [pads[shape.length - 1 - i], pads[2 * shape.length - 1 - i]]);
    return attributes.mode === "edge"
      ? torch.pad(x, margins.slice(0, 4), "replicate")
      : torch.pad(x, margins, "constant");
  },
  SpaceToDepth({ torch, tensors: [x], attributes }) {
    const factor = attributes.blocksize as number;
    const [batch, channels, ...sides] = torch.getShape(x);
    const [rows, columns] = sides.map((side) => side / factor);
    const parts = [batch, channels, rows, factor, columns, factor];
    return rearrangeBlocks(torch, x, parts, [0, 2, 4, 3, 5, 1], [batch, rows, columns, -1]);
  },
  DepthToSpace({ torch, tensors: [x], attributes }) {
    const factor = attributes.blocksize as number;
    const [batch, , rows, columns] = torch.getShape(x);
    const parts = [batch, factor, factor, -1, rows, columns];
    return rearrangeBlocks(torch, x, parts, [0, 4, 1, 5, 2, 3], [batch, rows * factor, columns * factor, -1]);
  },

  // The integer arithmetic of `atAnySize`.
  Shape: ({ torch, tensors: [x], attributes }) => torch.getShape(x).slice(attributes.start as number),
  Neg: ({ integers: [values] }) => values.map((value) => -value),
  Mod: ({ integers: [values, [divisor]] }) => values.map((value) => ((value % divisor) + divisor) % divisor),
};
