import { inOrder, type Operation, Tensor } from "../../nn/tensor.ts";

const CONVOLUTIONS = ["Conv", "ConvInputGradient", "ConvKernelGradient"];
const MATRIX_PRODUCTS = ["MatMul", "MatMulAdd"];
/** These run in bfloat16 if all their operands are in it already. */
const TYPE_PRESERVING = "Add Concat DepthToSpace Relu ReluGradient Reshape Slice SpaceToDepth Transpose".split(" ");

export function getScalarValue({ shape, source }: Tensor): number | undefined {
  return shape.length === 0 && "values" in source ? Number(source.values[0]) : undefined;
}

export function getIntegerValues({ source }: Tensor): number[] | undefined {
  return "values" in source && source.values instanceof BigInt64Array ? Array.from(source.values, Number) : undefined;
}

/** Rebuilds a graph. `rewrite` receives each tensor with its operands rewritten already. */
function rewriteGraph(outputs: Tensor[], rewrite: (tensor: Tensor) => Tensor): Tensor[] {
  const rewritten = new Map<Tensor, Tensor>();
  const getRewritten = (tensor: Tensor) => rewritten.get(tensor) as Tensor;
  for (const tensor of inOrder(outputs)) {
    const { shape, operation } = tensor;
    const rebuilt = operation && new Tensor(shape, { ...operation, inputs: operation.inputs.map(getRewritten) });
    rewritten.set(tensor, rewrite(rebuilt ?? tensor));
  }
  return outputs.map(getRewritten);
}

function splitScale(tensor: Tensor): [Tensor, number] {
  const { operation } = tensor;
  const scale = operation?.type === "Mul" ? getScalarValue(operation.inputs[1]) : undefined;
  return operation && scale !== undefined ? [operation.inputs[0], scale] : [tensor, 1];
}

/** Replaces `beta * c + alpha * (a @ b)` with one operator. Newton-Schulz iteration consists of these. */
function fuseMatrixProducts(outputs: Tensor[]): Tensor[] {
  return rewriteGraph(outputs, (tensor) => {
    if (tensor.operation?.type !== "Add" || tensor.shape.length !== 3) return tensor;
    const [[addend, beta], [{ operation: product }, alpha]] = tensor.operation.inputs.map(splitScale);
    if (product?.type !== "MatMul") return tensor;
    const attributes = { beta: { float: beta }, alpha: { float: alpha } };
    return new Tensor(tensor.shape, { type: "MatMulAdd", inputs: [addend, ...product.inputs], attributes });
  });
}

/** A constant kernel is a filter on HU values, for which bfloat16's 8 significant bits are too few. */
function isLearnedConvolution({ type, inputs }: Operation): boolean {
  return CONVOLUTIONS.includes(type) && !("values" in inputs[type === "Conv" ? 1 : 2].source);
}

/** Runs learned convolutions and matrix products in bfloat16. Other arithmetic and all outputs stay in float32. */
function insertCasts(outputs: Tensor[]): Tensor[] {
  const bfloat16Tensors = new Set<Tensor>();
  const castOperand = (tensor: Tensor, toBfloat16: boolean) => {
    if (bfloat16Tensors.has(tensor) === toBfloat16 || getIntegerValues(tensor)) return tensor;
    return new Tensor(tensor.shape, { type: toBfloat16 ? "ToBfloat16" : "ToFloat32", inputs: [tensor] });
  };
  const results = rewriteGraph(outputs, (tensor) => {
    const { shape, operation } = tensor;
    // ReduceSum reads either type and returns float32.
    if (!operation || operation.type === "ReduceSum") return tensor;
    const isBfloat16 =
      isLearnedConvolution(operation) ||
      MATRIX_PRODUCTS.includes(operation.type) ||
      (TYPE_PRESERVING.includes(operation.type) &&
        operation.inputs.every((operand) => bfloat16Tensors.has(operand) || getIntegerValues(operand)));
    const inputs = operation.inputs.map((operand) => castOperand(operand, isBfloat16));
    const attributes = { ...operation.attributes, dataType: isBfloat16 ? "bfloat16" : "float32" };
    const result = new Tensor(shape, { ...operation, inputs, attributes });
    if (isBfloat16) bfloat16Tensors.add(result);
    return result;
  });
  return results.map((tensor) => castOperand(tensor, false));
}

function mergeDuplicates(outputs: Tensor[]): Tensor[] {
  const tensorsByKey = new Map<string, Tensor>();
  const ids = new Map<Tensor, number>();
  return rewriteGraph(outputs, (tensor) => {
    const { shape, source } = tensor;
    const key = JSON.stringify([
      shape,
      "type" in source ? { ...source, inputs: source.inputs.map((operand) => ids.get(operand)) } : undefined,
      "values" in source ? `${source.values.constructor.name} ${source.values}` : undefined,
      "input" in source ? source.input : undefined,
    ]);
    if (!tensorsByKey.has(key)) {
      tensorsByKey.set(key, tensor);
      ids.set(tensor, ids.size);
    }
    return tensorsByKey.get(key) as Tensor;
  });
}

export function lowerGraph(outputs: Tensor[], usesBfloat16: boolean): Tensor[] {
  const fused = fuseMatrixProducts(outputs);
  return mergeDuplicates(usesBfloat16 ? insertCasts(fused) : fused);
}
