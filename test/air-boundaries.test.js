import { expect, test } from "vitest";
import { correctMetal } from "../src/metal/correct.ts";
import { readScan } from "../src/node/io/read-scan.ts";
import { metalCase } from "../src/simulation/case.ts";
import { paperAcquisition } from "../src/simulation/paper-protocol.ts";
import { centerOfPixel, paint } from "../src/simulation/shapes.ts";
import { blur } from "../src/tomography/blur.ts";
import { Random } from "../src/volume/random.ts";
import { sliceOf } from "../src/volume/volume.ts";
import { shared, testWithData } from "./helpers.js";

const isTissue = (hu) => hu > -500;

/** Checks both methods from 3.5 mm, beyond the blooming, to 20 mm from the wire's center. */
async function expectWireCorrected(input, reference, wire) {
  const grid = { size: input.rows, spacingMm: input.spacingMm };
  const indices = [...reference.keys()].filter((index) => {
    const { x, y } = centerOfPixel(grid, index);
    const distanceMm = Math.hypot(x - wire.x, y - wire.y);
    return distanceMm > 3.5 && distanceMm < 20;
  });
  const computeRmse = (values) => Math.hypot(...indices.map((i) => values[i] - reference[i])) / indices.length ** 0.5;
  // A pixel that is 80% air or 80% tissue changes class if the boundary moves by about a third of a pixel.
  const classified = indices.filter(
    (i) => Math.abs(reference[i] + 500) > 300 && isTissue(input.values[i]) === isTissue(reference[i]),
  );
  for (const method of ["li", "nmar"]) {
    const { values } = await correctMetal({ method }, input);
    expect(computeRmse(values), method).toBeLessThan(computeRmse(input.values));
    const reclassified = classified.filter((i) => isTissue(values[i]) !== isTissue(reference[i]));
    expect(reclassified, method).toEqual([]);
  }
}

test.each([
  ["on the skin", { x: 0, y: -51.2 }],
  ["in the skin", { x: 42, y: -40 }],
  ["3 mm outside the skin", { x: 0, y: 54 }],
  ["at the edge of a lung", { x: -12, y: 0 }],
  ["beside an airway", { x: 30, y: 9.5 }],
])("LI and NMAR reduce the error around a wire %s, and keep the air boundary", async (_, wire) => {
  const grid = { size: 192, spacingMm: 0.8 };
  const [tissue, fill] = [-1000, 0].map((value) => new Float32Array(192 * 192).fill(value));
  paint(grid, tissue, { x: 0, y: 0, halfLength: 70, halfWidth: 50 }, 20);
  paint(grid, tissue, { x: -32, y: 0, halfLength: 20, halfWidth: 30 }, -850);
  paint(grid, tissue, { x: 30, y: 0, halfLength: 8, halfWidth: 8 }, -1000);
  paint(grid, fill, { ...wire, halfLength: 1.2, halfWidth: 1.2 }, 1);
  const frame = { rows: 192, columns: 192, spacingMm: 0.8 };
  const { artifact, truth } = metalCase(
    frame,
    tissue,
    [{ material: "iron", fill }],
    paperAcquisition(grid),
    new Random(0),
  );
  await expectWireCorrected(artifact, truth.values, wire);
});

testWithData("LI and NMAR reduce the error around the clipped wire of skin-wire/, and keep the skin", async () => {
  const input = sliceOf(await readScan(shared("cases/images/skin-wire")), 0);
  // The phantom is a 200 x 150 mm water ellipse. The sigma matches its edge on the side opposite the wire.
  const values = new Float32Array(256 * 256).fill(-1000);
  paint({ size: 256, spacingMm: 1 }, values, { x: 0, y: 0, halfLength: 100, halfWidth: 75 }, 0, 8);
  await expectWireCorrected(input, blur({ ...input, values }, 0.45), { x: 0, y: -76 });
});
