import { encode } from "fast-png";
import { clamp, type Image } from "../volume/image.ts";

/** Wide enough for bone, narrow enough to show streaks in soft tissue. */
const WINDOW_HU = [-400, 600] as const;

/** A grey picture of images side by side, one row of the picture for each list. */
export function panelPng(grid: Image[][], [black, white]: readonly [number, number] = WINDOW_HU): Uint8Array {
  const cellWidth = Math.max(...grid.flat().map(({ columns }) => columns));
  const cellHeight = Math.max(...grid.flat().map(({ rows }) => rows));
  const width = cellWidth * Math.max(...grid.map((images) => images.length));
  const data = new Uint8Array(width * cellHeight * grid.length);
  for (const [y, images] of grid.entries()) {
    for (const [x, { columns, values }] of images.entries()) {
      values.forEach((hu, i) => {
        const at = (y * cellHeight + Math.floor(i / columns)) * width + x * cellWidth + (i % columns);
        data[at] = Math.round(255 * clamp((hu - black) / (white - black), 0, 1));
      });
    }
  }
  return encode({ width, height: cellHeight * grid.length, data, channels: 1 });
}
