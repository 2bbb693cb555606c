import { AIR_HU, clamp, cut, type Image } from "../volume/image.ts";
import type { Random } from "../volume/random.ts";

/** A square crop and one of its eight flips and rotations. */
export interface CropWindow {
  top: number;
  left: number;
  side: number;
  flipRows: boolean;
  flipColumns: boolean;
  transpose: boolean;
}

type ImageSize = Omit<Image, "values">;

/** A window around the pixel `anchor`, offset from it by about `spread` pixels and kept inside the image. */
export function sampleCropWindow(
  { rows, columns }: ImageSize,
  anchor: number,
  spread: number,
  side: number,
  augment: boolean,
  random: Random,
): CropWindow {
  const start = (center: number, length: number) =>
    length < side
      ? (length - side) >> 1
      : clamp(Math.round(center + spread * random.normal() - side / 2), 0, length - side);
  const [top, left] = [start(Math.floor(anchor / columns), rows), start(anchor % columns, columns)];
  const [flipRows, flipColumns, transpose] = [0, 1, 2].map(() => augment && random.chance(0.5));
  return { top, left, side, flipRows, flipColumns, transpose };
}

export function cutWindow(image: Image, window: CropWindow, outside = AIR_HU): Float32Array {
  const { top, left, side, flipRows, flipColumns, transpose } = window;
  const square = cut(image, top, left, side, side, outside).values;
  const turned = new Float32Array(square.length);
  for (let row = 0; row < side; row++) {
    const y = flipRows ? side - 1 - row : row;
    for (let column = 0; column < side; column++) {
      const x = flipColumns ? side - 1 - column : column;
      turned[row * side + column] = transpose ? square[x * side + y] : square[y * side + x];
    }
  }
  return turned;
}

/** Samples a window, and returns the function that cuts it from any image of this size. */
export function cropAround(...parameters: Parameters<typeof sampleCropWindow>) {
  const [{ rows, columns }] = parameters;
  const window = sampleCropWindow(...parameters);
  return (values: Float32Array, outside?: number) => cutWindow({ rows, columns, values }, window, outside);
}

/** A random pixel that passes the test or, where hardly any does, any pixel. */
export function pixelWhere({ values }: Image, applies: (hu: number, index: number) => boolean, random: Random): number {
  let index = 0;
  for (let tries = 0; tries < 200; tries++) {
    index = random.index(values.length);
    if (applies(values[index], index)) break;
  }
  return index;
}

/** Between air, fat, soft tissue, spongy bone and dense bone. */
const TISSUE_BOUNDS_HU = [-400, -30, 200, 600];

/** The choice whose shares of each tissue are nearest those of `crop`. */
export function closestInTissues(crop: Float32Array, choices: Float32Array[]): Float32Array {
  // Roots, so that a little bone counts beside much soft tissue.
  const makeUp = (values: Float32Array) => {
    const counts = new Float32Array(TISSUE_BOUNDS_HU.length + 1);
    for (const hu of values) {
      let tissue = 0;
      while (tissue < TISSUE_BOUNDS_HU.length && hu > TISSUE_BOUNDS_HU[tissue]) tissue++;
      counts[tissue]++;
    }
    return counts.map(Math.sqrt);
  };
  const wanted = makeUp(crop);
  const distances = choices.map((choice) => Math.hypot(...makeUp(choice).map((root, i) => root - wanted[i])));
  return choices[distances.indexOf(Math.min(...distances))];
}
