import { sqrt, square } from "./elementwise.ts";
import { concat, slice, split, transpose } from "./rearrange.ts";
import { elementCount, type Shape, Tensor } from "./tensor.ts";

/** Of the quintic that drives singular values towards 1. */
const [A, B, C] = [3.4445, -4.775, 2.0315];
const ITERATIONS = 5;
const MIN_SIDE = 16;
/** That of a usual Adam step, over its rate, so that one rate serves both. */
const STEP_RMS = 0.2;

const multiplyMatrices = (a: Tensor, b: Tensor) =>
  new Tensor(a.shape.with(2, b.shape[2]), { type: "MatMul", inputs: [a, b] });
const transposeMatrices = (x: Tensor) => transpose(x, [0, 2, 1]);

/** Each matrix of a batch with all its singular values near 1, by Newton-Schulz iteration. */
function orthogonalise(matrices: Tensor): Tensor {
  if (matrices.shape[1] > matrices.shape[2]) return transposeMatrices(orthogonalise(transposeMatrices(matrices)));
  let x = matrices.over(sqrt(square(matrices).sum([1, 2])).plus(1e-12));
  for (let i = 0; i < ITERATIONS; i++) {
    const gram = multiplyMatrices(x, transposeMatrices(x));
    x = x.times(A).plus(multiplyMatrices(gram.times(B).plus(multiplyMatrices(gram, gram).times(C)), x));
  }
  return x;
}

/**
 * Muon (Jordan et al., 2024): in `change`, each kernel's part is replaced by its orthogonalised `momentum`. Rare
 * directions then move as fast as common ones, which is most of what a short run lacks.
 */
export function withOrthogonalKernels(change: Tensor, momentum: Tensor, rate: Tensor, shapes: Shape[]): Tensor {
  // Kernels of equal shape form one batch, because a GPU's time for so small a product is mostly launch latency.
  const groups = new Map<string, { index: number; matrix: Tensor }[]>();
  let end = 0;
  const parts = shapes.map((shape, index) => {
    const [start, count] = [end, elementCount(shape)];
    end += count;
    const sides = [shape[0], count / shape[0]];
    if (Math.min(...sides) >= MIN_SIDE) {
      const matrix = slice(momentum, 0, start, count).reshape([1, ...sides]);
      groups.set(sides.join(), [...(groups.get(sides.join()) ?? []), { index, matrix }]);
    }
    return slice(change, 0, start, count);
  });
  for (const members of groups.values()) {
    const matrices = members.map(({ matrix }) => matrix);
    const [, rowCount, columnCount] = matrices[0].shape;
    const stepSize = rate.times(STEP_RMS * Math.sqrt(Math.max(rowCount, columnCount)));
    const steps = split(orthogonalise(concat(matrices, 0)).times(stepSize), Array(members.length).fill(1), 0);
    for (const [i, { index }] of members.entries()) parts[index] = steps[i].reshape([rowCount * columnCount]);
  }
  return concat(parts, 0);
}
