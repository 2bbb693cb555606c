import { blur } from "../tomography/blur.ts";
import { clamp, type Image, type Mask, mapValues, withValues } from "../volume/image.ts";
import { replaced } from "../volume/masks.ts";
import { addScaled } from "../volume/vectors.ts";

const DETAIL_SIGMA = 1;
const TILE = 8;
const MOST_GAIN = 0.15;

/**
 * Gives back the scan's own texture where a correction took some along with the streaks. Streaks have nothing in common
 * with the detail that stays, so whatever part of the change does resemble it was no streak (local orthogonalisation:
 * Chen and Fomel, 2015). The gain is bounded, as what is left of a streak resembles its removed part too.
 */
export function withTextureRestored(original: Image, corrected: Float32Array, metal: Mask): Float32Array {
  const { rows, columns } = original;
  const detailOf = (values: Float32Array) =>
    addScaled(values.slice(), -1, blur(withValues(original, values), DETAIL_SIGMA));
  const kept = detailOf(corrected);
  const removed = detailOf(replaced(addScaled(original.values.slice(), -1, corrected), metal, 0));

  const tiles = { rows: Math.ceil(rows / TILE), columns: Math.ceil(columns / TILE) };
  /** Visits the pixels of one tile and row at a time. */
  const eachRun = (visit: (tile: number, start: number, end: number) => void) => {
    for (let row = 0; row < rows; row++) {
      for (let column = 0; column < columns; column += TILE) {
        const tile = Math.floor(row / TILE) * tiles.columns + column / TILE;
        visit(tile, row * columns + column, row * columns + Math.min(columns, column + TILE));
      }
    }
  };
  const [shared, own] = [0, 1].map(() => new Float32Array(tiles.rows * tiles.columns));
  eachRun((tile, start, end) => {
    for (let i = start; i < end; i++) {
      shared[tile] += kept[i] * removed[i];
      own[tile] += kept[i] * kept[i];
    }
  });
  const gains = blur({ ...tiles, values: mapValues(shared, (sum, t) => clamp(sum / (own[t] + 1), 0, MOST_GAIN)) }, 0.7);
  const restored = corrected.slice();
  eachRun((tile, start, end) => {
    for (let i = start; i < end; i++) restored[i] += gains[tile] * kept[i];
  });
  return restored;
}
