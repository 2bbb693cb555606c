import { blur } from "../tomography/blur.ts";
import { AIR_HU, type Slice } from "../volume/image.ts";
import type { Random } from "../volume/random.ts";
import { metalCase, type SimulatedCase } from "./case.ts";
import { teethOf } from "./dental-arch.ts";
import { paperAcquisition } from "./paper-protocol.ts";
import { type Grid, paint, resized } from "./shapes.ts";

const GRID: Grid = { size: 384, spacingMm: 0.55 };
const HU = {
  fat: -90,
  muscle: 55,
  tongue: 35,
  vessel: 180,
  marrow: 280,
  cortex: 1250,
  dentine: 1450,
  enamel: 2050,
  pulp: 250,
};

const TEETH = [-1, 1].flatMap((side) =>
  teethOf({ x: 0, y: -46, angle: 0, scale: 1, halfWidthMm: 27 }, side).slice(0, 7),
);
const FILLED = [TEETH[5], TEETH[10], TEETH[13]];

/** An axial slice through the lower teeth, drawn from simple shapes. */
export function jawPhantom(): Slice {
  const values = new Float32Array(GRID.size ** 2).fill(AIR_HU);
  const ellipse = (hu: number, x: number, y: number, halfLength: number, halfWidth: number, angle = 0) =>
    paint(GRID, values, { x, y, halfLength, halfWidth, angle }, hu, 2);
  const pair = (hu: number, x: number, y: number, halfLength: number, halfWidth: number, angle = 0) => {
    for (const side of [-1, 1]) ellipse(hu, side * x, y, halfLength, halfWidth, side * angle);
  };

  ellipse(HU.fat, 0, 14, 70, 76);
  ellipse(HU.fat, 0, -32, 54, 54);
  ellipse(HU.muscle, 0, 46, 50, 35);
  pair(HU.muscle, 52, -10, 21, 8, 1.35);
  pair(HU.muscle, 55, 32, 15, 8, 1.8);
  ellipse(HU.muscle, 0, -40, 38, 40);
  ellipse(HU.tongue, 0, -28, 21, 30);
  ellipse(AIR_HU, 0, 8, 11, 5);
  pair(HU.vessel, 30, 18, 3.5, 3.5);
  pair(HU.vessel, 39, 24, 5.5, 4.5);
  pair(HU.cortex, 40, -6, 19, 5, 1.25);
  pair(HU.marrow, 40, -6, 15, 2.6, 1.25);
  ellipse(HU.cortex, 0, 44, 17, 14);
  ellipse(HU.cortex, 0, 62, 3.5, 9);
  ellipse(HU.cortex, 0, 28, 14, 9);
  ellipse(HU.marrow, 0, 28, 12, 7);
  ellipse(HU.tongue, 0, 45, 12, 8.5);
  for (const tooth of TEETH) {
    for (const [scale, hu] of [
      [1, HU.enamel],
      [0.74, HU.dentine],
      [0.25, HU.pulp],
    ])
      paint(GRID, values, resized(tooth, scale), hu);
  }
  const image = { columns: GRID.size, rows: GRID.size, values };
  return { ...image, values: blur(image, 0.6), spacingMm: GRID.spacingMm };
}

/** The phantom with three fillings, scanned as in the `paper` protocol. */
export function jawWithFillings(random: Random): Required<SimulatedCase> {
  const clean = jawPhantom();
  const fill = new Float32Array(clean.values.length);
  for (const tooth of FILLED) paint(GRID, fill, resized(tooth, 0.55), 1, 1);
  return metalCase(clean, clean.values, [{ material: "steel", fill }], paperAcquisition(GRID), random);
}
