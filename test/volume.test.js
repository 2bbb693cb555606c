import fc from "fast-check";
import { expect, test } from "vitest";
import { calibrate } from "../src/correction/calibration.ts";
import { jawWithFillings } from "../src/simulation/jaw-phantom.ts";
import { blur } from "../src/tomography/blur.ts";
import { inAxialPlanes } from "../src/volume/axial.ts";
import { clamp, cut, flipped, squared, withValues } from "../src/volume/image.ts";
import { outsideInscribedCircle, replaced } from "../src/volume/masks.ts";
import { findPadding } from "../src/volume/padding.ts";
import { Random } from "../src/volume/random.ts";
import { moved, volumeOf } from "../src/volume/volume.ts";
import { body, largestDifference, normals } from "./helpers.js";

const { artifact } = jawWithFillings(new Random(0));
const calibrated = (slice) => calibrate({ placement: volumeOf([slice]), read: async () => slice });
const side = fc.integer({ min: 1, max: 20 });

test("blur is the Gaussian sum with the edges repeated, at any size", () => {
  fc.assert(
    fc.property(side, side, fc.constantFrom(0.1, 0.7, 2), (rows, columns, sigma) => {
      const values = normals(rows * columns, 1);
      const radius = Math.round(3.5 * sigma);
      const expected = values.map((_, i) => {
        let [sum, total] = [0, 0];
        for (let y = -radius; y <= radius; y++) {
          for (let x = -radius; x <= radius; x++) {
            const weight = Math.exp(-(x * x + y * y) / (2 * sigma * sigma));
            const [row, column] = [
              clamp(Math.floor(i / columns) + y, 0, rows - 1),
              clamp((i % columns) + x, 0, columns - 1),
            ];
            [sum, total] = [sum + weight * values[row * columns + column], total + weight];
          }
        }
        return sum / total;
      });
      expect(largestDifference(blur({ rows, columns, values }, sigma), expected)).toBeLessThan(1e-5);
    }),
  );
});

test("an image is flipped along either axis", () => {
  const image = { rows: 2, columns: 3, values: Float32Array.of(1, 2, 3, 4, 5, 6) };
  expect([...flipped(image, true, false)]).toEqual([4, 5, 6, 1, 2, 3]);
  expect([...flipped(image, false, true)]).toEqual([3, 2, 1, 6, 5, 4]);
});

test("an image comes back from its square as it was", () => {
  fc.assert(
    fc.property(side, side, (rows, columns) => {
      const values = normals(rows * columns, 1);
      const { embed, extract } = squared({ rows, columns });
      expect(extract(embed(values, 7))).toEqual(values);
    }),
  );
});

test("padding is a declared value or a constant outside the field of view, never streaks clipped in air", () => {
  const clipped = artifact.values.map((hu) => Math.max(-1024, hu));
  const outside = outsideInscribedCircle(artifact);
  for (const constant of [-3024, -2000, -1024, 0]) {
    expect(
      findPadding(withValues(artifact, replaced(clipped, outside, constant))).every((is, i) => is === outside[i]),
    ).toBe(true);
  }
  expect(findPadding(artifact).includes(1)).toBe(false);
  const declared = findPadding(
    { rows: 2, columns: 3, values: Float32Array.of(1, -1500, 2, 3, -1400, 4) },
    [-1500, -1450],
  );
  expect([...declared]).toEqual([0, 1, 0, 0, 0, 0]);
});

test.each([
  [
    "coronal",
    [
      [1, 0, 0],
      [0, 0, -1],
      [0, 1, 0],
    ],
  ],
  [
    "sagittal",
    [
      [0, 1, 0],
      [0, 0, -1],
      [-1, 0, 0],
    ],
  ],
  [
    "turned sagittal",
    [
      [0, 0, 1],
      [0, 1, 0],
      [-1, 0, 0],
    ],
  ],
])(
  "a %s stack is cut into axial planes, with each voxel in its place, and put back",
  (_, [columnStep, rowStep, sliceStep]) => {
    const label = (volume, k, i) => {
      const [x, y, z] = moved(
        moved(volume.positions[k], volume.columnStep, i % volume.columns),
        volume.rowStep,
        Math.floor(i / volume.columns),
      );
      return x + 100 * y + 10000 * z;
    };
    const volume = {
      columns: 5,
      rows: 7,
      columnStep,
      rowStep,
      sliceStep,
      positions: Array.from({ length: 18 }, (_, k) => moved([1, 2, 3], sliceStep, k)),
    };
    volume.slices = volume.positions.map((_, k) => new Float32Array(35).map((_, i) => label(volume, k, i)));
    const { axial, restore } = inAxialPlanes(volume);
    expect([axial.columnStep[2], axial.rowStep[2]]).toEqual([0, 0]);
    expect(axial.slices.every((values, k) => values.every((value, i) => value === label(axial, k, i)))).toBe(true);
    expect(restore(axial.slices)).toEqual(volume.slices);
    expect(() => inAxialPlanes({ ...volume, slices: volume.slices.slice(0, 2) })).toThrow(/not axial/);
  },
);

test("grey values are scaled to HU by air and soft tissue, and HU are left alone", async () => {
  for (const slice of [artifact, body(1), { ...cut(artifact, 120, 150, 70, 70, 0), spacingMm: 1 }]) {
    expect(await calibrated(slice)).toBeUndefined();
  }
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(0.004, 0.6, 1, 2.5), fc.integer({ min: 0, max: 3000 }), async (gain, air) => {
      const grey = (hu) => air + gain * (hu + 1000);
      const { toHu, toGrey } = await calibrated(withValues(artifact, artifact.values.map(grey)));
      expect(Math.abs(toHu(grey(-1000)) + 1000)).toBeLessThan(40);
      expect(Math.abs(toHu(grey(0)))).toBeLessThan(80);
      expect(toHu(toGrey(2345))).toBeCloseTo(2345, 3);
    }),
    { numRuns: 10 },
  );
});

test("values that show no air and no tissue are refused as not CT", async () => {
  const noise = normals(64 * 64, 1, 300).map((value) => value + 4000);
  await expect(calibrated(withValues(body(1), noise))).rejects.toThrow(/not look like CT/);
});
