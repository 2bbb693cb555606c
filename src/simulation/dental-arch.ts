import type { Shape } from "./shapes.ts";

/** Half length along the arch and half width across it, in millimetres, from the first incisor to the last molar. */
const TOOTH_SIZES = [
  [3, 2.9],
  [2.9, 2.9],
  [3.5, 3.7],
  [3.5, 4.1],
  [3.5, 4.3],
  [5.3, 5.3],
  [5, 5.2],
  [4.7, 4.9],
];

export interface Arch {
  /** The middle of the arch, in millimetres. */
  x: number;
  y: number;
  /** At 0 the incisors face -y, which is the front. */
  angle: number;
  scale: number;
  /** How far the last molars stand from the midline, before scaling. */
  halfWidthMm: number;
}

/** The teeth of one side, front to back, each touching the next. `side` is -1 or 1. */
export function teethOf({ x, y, angle, scale, halfWidthMm }: Arch, side: number): Shape[] {
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const place = (across: number, back: number) => ({
    x: x + scale * (side * across * cos - back * sin),
    y: y + scale * (side * across * sin + back * cos),
  });
  // Walks along the arch, which leaves the midline sideways and turns ever more towards the back.
  let [across, back, walked] = [0, -24, 0];
  const walk = (mm: number) => {
    for (let step = 0; step < 8; step++) {
      walked += mm / 8;
      const heading = 1.4 * (1 - Math.exp(-walked / (0.58 * halfWidthMm)));
      across += (mm / 8) * Math.cos(heading);
      back += (mm / 8) * Math.sin(heading);
    }
    return place(across, back);
  };
  return TOOTH_SIZES.map(([halfLength, halfWidth]) => {
    const from = place(across, back);
    const [center, to] = [walk(halfLength + 0.1), walk(halfLength + 0.1)];
    const along = Math.atan2(to.y - from.y, to.x - from.x);
    return { ...center, halfLength: scale * halfLength, halfWidth: scale * halfWidth, angle: along, squareness: 2.6 };
  });
}
