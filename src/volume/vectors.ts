export function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

export function sum(values: Float32Array): number {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i];
  return total;
}

export function scaled(values: Float32Array, factor: number, offset = 0): Float32Array {
  const result = new Float32Array(values.length);
  for (let i = 0; i < values.length; i++) result[i] = factor * values[i] + offset;
  return result;
}

export function product(a: Float32Array, b: Float32Array): Float32Array {
  const result = new Float32Array(a.length);
  for (let i = 0; i < a.length; i++) result[i] = a[i] * b[i];
  return result;
}

/** Adds `factor` times `b` to `a`, in place. */
export function addScaled(a: Float32Array, factor: number, b: Float32Array): Float32Array {
  for (let i = 0; i < a.length; i++) a[i] += factor * b[i];
  return a;
}

/** The value that this share of the others lies below. */
export function quantile(values: ArrayLike<number>, share: number): number {
  return Float32Array.from(values).sort()[Math.floor(share * (values.length - 1))];
}

export function extremes(values: Float32Array): [least: number, most: number] {
  let [least, most] = [Infinity, -Infinity];
  for (let i = 0; i < values.length; i++) {
    if (values[i] < least) least = values[i];
    if (values[i] > most) most = values[i];
  }
  return [least, most];
}

export function getMaxAt(values: Float32Array, indices: number[]): number {
  return indices.reduce((max, i) => Math.max(max, values[i]), -Infinity);
}
