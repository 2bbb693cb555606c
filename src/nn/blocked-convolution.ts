import { emitOnnx } from "./onnx.ts";
import { transpose } from "./rearrange.ts";
import type { Runtime } from "./runtime.ts";
import { ANY, inOrder, input, type Operation, Tensor } from "./tensor.ts";

const domain = "com.microsoft.nchwc";

/**
 * On a CPU, ONNX Runtime's fast convolution keeps channels in blocks as wide as a vector register. It picks that
 * kernel by itself only for constant weights, so a training graph has to ask for it.
 */
export async function withBlockedConvolutions(runtime: Runtime, outputs: Tensor[]): Promise<Tensor[]> {
  const order = inOrder(outputs);
  if (runtime.device !== "cpu" || !order.some(({ operation }) => operation?.type === "Conv")) return outputs;
  const block = await blockWidth(runtime);
  if (!block) return outputs;

  const rewritten = new Map<Tensor, Tensor>();
  const current = (tensor: Tensor) => rewritten.get(tensor) ?? tensor;
  for (const tensor of order) {
    if (!tensor.operation) continue;
    const operation = { ...tensor.operation, inputs: tensor.operation.inputs.map(current) };
    const plain = new Tensor(tensor.shape, operation);
    rewritten.set(tensor, operation.type === "Conv" ? blocked(plain, operation, block) : plain);
  }
  return outputs.map(current);
}

function blocked(plain: Tensor, convolution: Operation, block: number): Tensor {
  const [x, kernel, ...bias] = convolution.inputs;
  const [outputs, inputs, size] = kernel.shape;
  if (outputs % block !== 0 || inputs % block !== 0 || x.shape[2] === 1) return plain;
  const tiles = kernel.reshape([outputs / block, block, inputs / block, block, size * size]);
  const y = new Tensor(plain.shape, {
    ...convolution,
    domain,
    inputs: [
      new Tensor(x.shape, { type: "ReorderInput", domain, inputs: [x] }),
      transpose(tiles, [0, 2, 4, 3, 1]).reshape(kernel.shape),
      ...bias,
    ],
  });
  return new Tensor(plain.shape, { type: "ReorderOutput", domain, inputs: [y], attributes: { channels: outputs } });
}

/** Four channels come back padded to one block. A processor without these kernels refuses the graph. */
async function blockWidth(runtime: Runtime): Promise<number | undefined> {
  const shape = [1, 4, 1, 1];
  const padded = new Tensor([1, ANY, 1, 1], { type: "ReorderInput", domain, inputs: [input("x", shape)] });
  const session = await runtime.open(emitOnnx({ padded })).catch(() => undefined);
  const result = await session?.run({ x: { values: new Float32Array(4), shape } });
  await session?.release();
  return result?.padded.length;
}
