import { isPositive } from "./elementwise.ts";
import { ANY, integers, sameShape, Tensor, total } from "./tensor.ts";

export function transpose(x: Tensor, order: readonly number[]): Tensor {
  const inverse = order.map((_, axis) => order.indexOf(axis));
  return new Tensor(
    order.map((axis) => x.shape[axis]),
    { type: "Transpose", inputs: [x], attributes: { perm: order }, backward: (g) => [transpose(g, inverse)] },
  );
}

export function concat(parts: readonly Tensor[], axis = 1): Tensor {
  if (parts.length === 1) return parts[0];
  const sizes = parts.map((part) => part.shape[axis]);
  const size = sizes.reduce((a, b) => a + b);
  return new Tensor(parts[0].shape.with(axis, size), {
    type: "Concat",
    inputs: parts,
    attributes: { axis },
    backward: (g) => split(g, sizes, axis),
  });
}

export function split(x: Tensor, sizes: readonly number[], axis = 1): Tensor[] {
  let end = 0;
  return sizes.map((size) => {
    end += size;
    return slice(x, axis, end - size, size);
  });
}

/** Gradients of slices, each zero but for one stretch of one axis. */
const stretches = new WeakMap<Tensor, { part: Tensor; axis: number; start: number }>();

export function slice(x: Tensor, axis: number, start: number, size: number): Tensor {
  if (size === x.shape[axis]) return x;
  return new Tensor(x.shape.with(axis, size), {
    type: "Slice",
    inputs: [x, integers([start]), integers([start + size]), integers([axis])],
    backward: (part) => {
      const gradient = pad(part, { [axis]: [start, x.shape[axis] - start - size] });
      stretches.set(gradient, { part, axis, start });
      return [gradient];
    },
  });
}

/** Adds the gradients that reach one tensor. Those of a split are laid side by side, which spares adding zeros. */
export function addGradients(terms: readonly Tensor[]): Tensor {
  const found = terms.flatMap((term) => stretches.get(term) ?? []).sort((a, b) => a.start - b.start);
  if (found.length !== terms.length) return total(terms);
  const { axis } = found[0];
  let end = 0;
  for (const stretch of found) {
    if (stretch.axis !== axis || stretch.start !== end) return total(terms);
    end += stretch.part.shape[axis];
  }
  if (end !== terms[0].shape[axis]) return total(terms);
  return concat(
    found.map(({ part }) => part),
    axis,
  );
}

export type Margins = readonly [before: number, after: number];

/** Adds zeros along the named axes. */
export function pad(x: Tensor, margins: Record<number, Margins>): Tensor {
  const [before, after] = [0, 1].map((side) => x.shape.map((_, axis) => margins[axis]?.[side] ?? 0));
  const shape = x.shape.map((size, axis) => size + before[axis] + after[axis]);
  if (sameShape(shape, x.shape)) return x;
  return new Tensor(shape, {
    type: "Pad",
    inputs: [x, integers([...before, ...after])],
    backward: (g) => [x.shape.reduce((cut, size, axis) => slice(cut, axis, before[axis], size), g)],
  });
}

/** Each block of `factor` x `factor` pixels becomes channels, ordered (block row, block column, channel). */
export function spaceToDepth(x: Tensor, factor: number): Tensor {
  if (factor === 1) return x;
  const [batch, channels, rows, columns] = x.shape;
  return new Tensor([batch, channels * factor ** 2, rows / factor, columns / factor], {
    type: "SpaceToDepth",
    inputs: [x],
    attributes: { blocksize: factor },
    backward: (g) => [depthToSpace(g, factor)],
  });
}

export function depthToSpace(x: Tensor, factor: number): Tensor {
  if (factor === 1) return x;
  const [batch, channels, rows, columns] = x.shape;
  return new Tensor([batch, channels / factor ** 2, rows * factor, columns * factor], {
    type: "DepthToSpace",
    inputs: [x],
    attributes: { blocksize: factor },
    backward: (g) => [spaceToDepth(g, factor)],
  });
}

/** Halves both sides, which must be even. */
export function averagePool(x: Tensor): Tensor {
  const [batch, channels, rows, columns] = x.shape;
  return new Tensor([batch, channels, rows / 2, columns / 2], {
    type: "AveragePool",
    inputs: [x],
    attributes: { kernel_shape: [2, 2], strides: [2, 2] },
    backward: (g) => [repeatPixels(g.times(1 / 4))],
  });
}

/** Halves both sides, which must be even. Tied pixels each get the gradient. */
export function maxPool(x: Tensor): Tensor {
  return new Tensor(averagePool(x).shape, {
    type: "MaxPool",
    inputs: [x],
    attributes: { kernel_shape: [2, 2], strides: [2, 2] },
    backward: (g, y) => {
      const spread = repeatPixels(g);
      return [spread.minus(spread.times(isPositive(repeatPixels(y).minus(x))))];
    },
  });
}

/** Doubles both sides. */
export function repeatPixels(x: Tensor): Tensor {
  return depthToSpace(concat(Array(4).fill(x)), 2);
}

/**
 * Lets a network whose sides must be multiples of `multiple` take any image: the last rows and columns are repeated
 * on the way in and cut off on the way out. Training graphs have fixed sizes, which must be multiples already.
 */
export function atAnySize(x: Tensor, multiple: number, network: (x: Tensor) => Tensor): Tensor {
  const [batch, channels, rows, columns] = x.shape;
  if (multiple === 1 || (rows % multiple === 0 && columns % multiple === 0)) return network(x);
  const size = new Tensor([2], { type: "Shape", inputs: [x], attributes: { start: 2 } });
  const negated = new Tensor([2], { type: "Neg", inputs: [size] });
  const missing = new Tensor([2], { type: "Mod", inputs: [negated, integers([multiple])] });
  const padded = new Tensor([batch, channels, ANY, ANY], {
    type: "Pad",
    inputs: [x, concat([integers([0, 0, 0, 0, 0, 0]), missing], 0)],
    attributes: { mode: "edge" },
  });
  const y = network(padded);
  return new Tensor([batch, y.shape[1], rows, columns], {
    type: "Slice",
    inputs: [y, integers([0, 0]), size, integers([2, 3])],
  });
}
