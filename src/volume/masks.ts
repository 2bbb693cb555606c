import type { Image, Mask } from "./image.ts";

type Size = Omit<Image, "values">;

export function maskWhere(values: ArrayLike<number>, applies: (value: number, index: number) => boolean): Mask {
  const mask = new Uint8Array(values.length);
  for (let i = 0; i < mask.length; i++) if (applies(values[i], i)) mask[i] = 1;
  return mask;
}

/** The usual case of `maskWhere`, several times as fast. */
export function atLeast(values: Float32Array, least: number): Mask {
  const mask = new Uint8Array(values.length);
  for (let i = 0; i < mask.length; i++) if (values[i] >= least) mask[i] = 1;
  return mask;
}

export function indicesOf(mask: Mask): number[] {
  const indices: number[] = [];
  for (let i = mask.indexOf(1); i >= 0; i = mask.indexOf(1, i + 1)) indices.push(i);
  return indices;
}

/** A copy of `values` that holds `replacement` under the mask. */
export function replaced(values: Float32Array, mask: Mask, replacement: Float32Array | number): Float32Array {
  const copy = values.slice();
  for (const i of indicesOf(mask)) copy[i] = typeof replacement === "number" ? replacement : replacement[i];
  return copy;
}

/** Visits the pixels within `radius` of one, itself included. */
export function eachNear({ columns, rows }: Size, index: number, radius: number, visit: (index: number) => void): void {
  const [row, column] = [Math.floor(index / columns), index % columns];
  const reach = Math.floor(radius);
  for (let y = Math.max(0, row - reach); y <= Math.min(rows - 1, row + reach); y++) {
    for (let x = Math.max(0, column - reach); x <= Math.min(columns - 1, column + reach); x++) {
      if ((y - row) ** 2 + (x - column) ** 2 <= radius * radius) visit(y * columns + x);
    }
  }
}

export function dilate(size: Size, mask: Mask, radius: number): Mask {
  const grown = new Uint8Array(mask.length);
  for (const index of indicesOf(mask)) {
    eachNear(size, index, radius, (near) => {
      grown[near] = 1;
    });
  }
  return grown;
}

/** What can be reached from `seeds` by steps along rows and columns without leaving `allowed`. */
export function flood({ columns }: Size, seeds: number[], allowed: (index: number) => boolean, into: Mask): number[] {
  const reached: number[] = [];
  const enter = (index: number) => {
    if (into[index] !== 0 || !allowed(index)) return;
    into[index] = 1;
    reached.push(index);
  };
  seeds.forEach(enter);
  for (const index of reached) {
    if (index % columns > 0) enter(index - 1);
    if (index % columns < columns - 1) enter(index + 1);
    if (index >= columns) enter(index - columns);
    if (index + columns < into.length) enter(index + columns);
  }
  return reached;
}

/** The connected parts of a mask, each as its pixels' indices. */
export function components(size: Size, mask: Mask): number[][] {
  const seen = new Uint8Array(mask.length);
  return indicesOf(mask).flatMap((seed) => (seen[seed] ? [] : [flood(size, [seed], (i) => mask[i] === 1, seen)]));
}

export function outsideInscribedCircle({ columns, rows }: Size): Mask {
  const mask = new Uint8Array(columns * rows);
  const radius = Math.min(columns, rows) / 2;
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const outside = (row - (rows - 1) / 2) ** 2 + (column - (columns - 1) / 2) ** 2 > radius * radius;
      if (outside) mask[row * columns + column] = 1;
    }
  }
  return mask;
}
