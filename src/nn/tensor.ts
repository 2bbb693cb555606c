/** Sizes by axis; images are [batch, channel, row, column]. */
export type Shape = readonly number[];

/** A size known only when the graph runs. As NaN it passes through shape arithmetic by itself. */
export const ANY = Number.NaN;

export type Attribute = number | string | readonly number[] | { float: number };

export interface Operation {
  /** The ONNX operator. */
  type: string;
  domain?: string;
  inputs: readonly Tensor[];
  attributes?: Record<string, Attribute>;
  /** From the gradient of the output, the gradients of the leading inputs. */
  backward?: (gradient: Tensor, output: Tensor) => Tensor[];
}

export type Source = { input: string } | { values: Float32Array | BigInt64Array } | Operation;

/** A value in a graph that is yet to run. Operations build the graph; only what an output needs is emitted. */
export class Tensor {
  constructor(
    readonly shape: Shape,
    readonly source: Source,
  ) {}

  get operation(): Operation | undefined {
    return "type" in this.source ? this.source : undefined;
  }

  plus(other: Tensor | number): Tensor {
    return binary("Add", this, other, (g) => [g, g]);
  }

  minus(other: Tensor | number): Tensor {
    return binary("Sub", this, other, (g) => [g, g.times(-1)]);
  }

  times(other: Tensor | number): Tensor {
    if (other === 1) return this;
    return binary("Mul", this, other, (g, b) => [g.times(b), g.times(this)]);
  }

  over(other: Tensor): Tensor {
    return binary("Div", this, other, (g, b, y) => [g.over(b), g.times(y).over(b).times(-1)]);
  }

  reshape(shape: Shape): Tensor {
    if (sameShape(shape, this.shape)) return this;
    return new Tensor(shape, {
      type: "Reshape",
      inputs: [this, integers(shape)],
      backward: (g) => [g.reshape(this.shape)],
    });
  }

  /** The summed axes stay, with size 1. */
  sum(axes: readonly number[]): Tensor {
    return reduction("ReduceSum", this, axes, (g) => [broadcastTo(g, this.shape)]);
  }
}

export function input(name: string, shape: Shape): Tensor {
  return new Tensor(shape, { input: name });
}

export function constant(values: ArrayLike<number>, shape: Shape): Tensor {
  return new Tensor(shape, { values: Float32Array.from(values) });
}

export function scalar(value: number): Tensor {
  return constant([value], []);
}

/** Axes, sizes and indices, which ONNX takes as tensors. */
export function integers(values: readonly number[], shape: Shape = [values.length]): Tensor {
  return new Tensor(shape, { values: BigInt64Array.from(values, BigInt) });
}

export function elementCount(shape: Shape): number {
  return shape.reduce((count, size) => count * size, 1);
}

export function sameShape(a: Shape, b: Shape): boolean {
  return a.length === b.length && a.every((size, axis) => size === b[axis]);
}

export function total(terms: readonly Tensor[]): Tensor {
  return terms.reduce((sum, term) => sum.plus(term));
}

export function reduction(type: string, x: Tensor, axes: readonly number[], backward: Operation["backward"]): Tensor {
  const shape = x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  return new Tensor(shape, { type, inputs: [x, integers(axes)], backward });
}

export function broadcastTo(x: Tensor, shape: Shape): Tensor {
  if (sameShape(x.shape, shape)) return x;
  return new Tensor(shape, { type: "Expand", inputs: [x, integers(shape)], backward: (g) => [sumTo(g, x.shape)] });
}

/** Every tensor that `outputs` depend on, each after its own inputs. */
export function inOrder(outputs: readonly Tensor[]): Tensor[] {
  const ordered = new Set<Tensor>();
  // An explicit stack, because the backward pass of a recurrent network is deeper than the call stack.
  const pending = [...outputs];
  while (pending.length > 0) {
    const tensor = pending[pending.length - 1];
    const missing = tensor.operation?.inputs.find((operand) => !ordered.has(operand));
    if (missing) pending.push(missing);
    else ordered.add(pending.pop() as Tensor);
  }
  return [...ordered];
}

function binary(
  type: string,
  a: Tensor,
  other: Tensor | number,
  backward: (gradient: Tensor, b: Tensor, output: Tensor) => Tensor[],
): Tensor {
  const b = typeof other === "number" ? scalar(other) : other;
  return new Tensor(broadcastShape(a.shape, b.shape), {
    type,
    inputs: [a, b],
    backward: (g, y) => backward(g, b, y).map((gradient, i) => sumTo(gradient, [a, b][i].shape)),
  });
}

function withRank(shape: Shape, rank: number): Shape {
  return [...Array(rank - shape.length).fill(1), ...shape];
}

function broadcastShape(a: Shape, b: Shape): Shape {
  const rank = Math.max(a.length, b.length);
  const others = withRank(b, rank);
  return withRank(a, rank).map((size, axis) => {
    const other = others[axis];
    if (size > 1 && other > 1 && size !== other) throw new Error(`shapes [${a}] and [${b}] do not broadcast`);
    return Math.max(size, other);
  });
}

/** The adjoint of broadcasting. */
function sumTo(x: Tensor, shape: Shape): Tensor {
  const axes = withRank(shape, x.shape.length).flatMap((size, axis) => (size === x.shape[axis] ? [] : [axis]));
  return (axes.length > 0 ? x.sum(axes) : x).reshape(shape);
}
