export const AIR_HU = -1000;
/** Where most scanners clip. */
export const FLOOR_HU = -1024;
/** With a higher saturation value, a sharp image still shows an implant's true extent. */
export const MAX_RIM_SATURATION_HU = 4000;

/** Values in rows, column fastest. */
export interface Image {
  columns: number;
  rows: number;
  values: Float32Array;
}

/** An image in Hounsfield units, with the width of its pixels. */
export interface Slice extends Image {
  spacingMm: number;
}

/** 1 where it applies, laid out like an image's values. */
export type Mask = Uint8Array;

export function withValues<T extends Image>(image: T, values: Float32Array): T {
  return { ...image, values };
}

/** Like `values.map`, which is several times slower on typed arrays. */
export function mapValues(values: ArrayLike<number>, map: (value: number, index: number) => number): Float32Array {
  const mapped = new Float32Array(values.length);
  for (let i = 0; i < mapped.length; i++) mapped[i] = map(values[i], i);
  return mapped;
}

/** Planes of `length` values, one after another. A number stands for a plane of that one value. */
export function stacked(planes: (Float32Array | number)[], length: number): Float32Array {
  const values = new Float32Array(planes.length * length);
  for (const [i, plane] of planes.entries()) {
    if (typeof plane === "number") values.fill(plane, i * length, (i + 1) * length);
    else values.set(plane, i * length);
  }
  return values;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.min(high, Math.max(low, value));
}

/** Hounsfield units as attenuation, in the unit of `water`. */
export function toAttenuation(hu: Float32Array, water: number): Float32Array {
  const attenuation = new Float32Array(hu.length);
  for (let i = 0; i < hu.length; i++) attenuation[i] = (1 + hu[i] / 1000) * water;
  return attenuation;
}

export function toHounsfield(attenuation: Float32Array, water: number): Float32Array {
  const hu = new Float32Array(attenuation.length);
  for (let i = 0; i < hu.length; i++) hu[i] = (attenuation[i] / water - 1) * 1000;
  return hu;
}

/** The rectangle whose first pixel is (top, left). What lies outside the image is `outside`. */
export function cut(image: Image, top: number, left: number, rows: number, columns: number, outside: number): Image {
  const values = new Float32Array(rows * columns).fill(outside);
  const [from, to] = [Math.max(0, left), Math.min(image.columns, left + columns)];
  for (let row = Math.max(0, top); from < to && row < Math.min(image.rows, top + rows); row++) {
    const start = row * image.columns;
    values.set(image.values.subarray(start + from, start + to), (row - top) * columns + from - left);
  }
  return { columns, rows, values };
}

/** With the order of its rows reversed, or of its columns, or both. */
export function flipped({ rows, columns, values }: Image, flipRows: boolean, flipColumns: boolean): Float32Array {
  const result = new Float32Array(values.length);
  for (let row = 0; row < rows; row++) {
    const start = (flipRows ? rows - 1 - row : row) * columns;
    result.set(values.subarray(start, start + columns), row * columns);
    if (flipColumns) result.subarray(row * columns, (row + 1) * columns).reverse();
  }
  return result;
}

/** The middle of an image, or the image in the middle of a larger one. Each undoes the other. */
export function centred(image: Image, rows: number, columns: number, outside: number): Image {
  const [top, left] = [image.rows - rows, image.columns - columns].map((excess) => Math.trunc(excess / 2));
  return cut(image, top, left, rows, columns, outside);
}

/** The image in the middle of a square, which is what a scan geometry describes, and the way back. */
export function squared(image: Omit<Image, "values">) {
  const { rows, columns } = image;
  const size = Math.max(rows, columns);
  return {
    size,
    embed: (values: Float32Array, outside: number) => centred({ rows, columns, values }, size, size, outside).values,
    extract: (values: Float32Array) => centred({ rows: size, columns: size, values }, rows, columns, 0).values,
  };
}

/** A square image stretched over `size` pixels a side, by bilinear interpolation. */
export function resampled({ columns, values }: Image, size: number): Float32Array {
  const result = new Float32Array(size * size);
  const source = Array.from({ length: size }, (_, i) => clamp(((i + 0.5) * columns) / size - 0.5, 0, columns - 1));
  const along = (start: number, x: number) => {
    const left = values[start + Math.floor(x)];
    return left + (x % 1) * (values[start + Math.ceil(x)] - left);
  };
  for (const [row, y] of source.entries()) {
    for (let column = 0; column < size; column++) {
      const above = along(Math.floor(y) * columns, source[column]);
      result[row * size + column] = above + (y % 1) * (along(Math.ceil(y) * columns, source[column]) - above);
    }
  }
  return result;
}
