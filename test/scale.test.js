import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { calibrate } from "../src/correction/calibration.ts";
import { slicesOf } from "../src/formats/scan.ts";
import { readScan } from "../src/node/io/read-scan.ts";
import { jawPhantom } from "../src/simulation/jaw-phantom.ts";
import { paperMetalCase } from "../src/simulation/paper-protocol.ts";
import { cut, withValues } from "../src/volume/image.ts";
import { outsideInscribedCircle, replaced } from "../src/volume/masks.ts";
import { Random } from "../src/volume/random.ts";
import { sliceOf, volumeOf } from "../src/volume/volume.ts";
import { body, destreak, largestDifference, saveSlices, scratch, shared, testWithData } from "./helpers.js";
import { computeRmse, computeTissueRmse, correctInMemory, readCase } from "./in-memory.js";

const path = scratch();
const jaw = jawPhantom();
const mapSlice = (slice, map) => withValues(slice, slice.values.map(map));
const rods = paperMetalCase(body(5, 96, 2), new Random(5));
/** A 12-bit cone-beam scan: air at -1000 and soft tissue near -300. */
const coneBeam = mapSlice(rods.artifact, (hu) => Math.round(Math.min(4095, Math.max(0, 0.7 * (hu + 1000)))) - 1000);

testWithData("a thousand crops of clean scans come back bit for bit, and none is rescaled for sparse", async () => {
  const random = new Random(16);
  const paths = ["train", "validation", "test"].flatMap((split) =>
    readdirSync(shared(`ct/clean/${split}`)).map((name) => shared(`ct/clean/${split}/${name}`)),
  );
  const cropsPerFile = Math.ceil(1000 / paths.length);
  for (const file of paths) {
    const volume = await readScan(file);
    for (let count = 0; count < cropsPerFile; count++) {
      const index = random.pick([...volume.slices.keys()]);
      const slice = sliceOf(volume, index);
      // Squaring favours small crops, whose histograms are the least like a whole scan's.
      const [rows, columns] = [slice.rows, slice.columns].map((size) => Math.ceil(size * random.uniform(0.03, 1) ** 2));
      const [top, left] = [slice.rows - rows, slice.columns - columns].map((max) => Math.round(random.uniform(0, max)));
      const crop = { ...cut(slice, top, left, rows, columns, 0), spacingMm: slice.spacingMm };
      const label = `${file} slice ${index}: ${rows} x ${columns} at ${top}, ${left}`;
      const expected = Buffer.from(crop.values.slice().buffer);
      const { calibrated, slices } = await correctInMemory([crop]);
      expect(calibrated, label).toBe(false);
      expect(expected.equals(Buffer.from(slices[0].values.buffer)), label).toBe(true);
      expect(await calibrate(slicesOf(volumeOf([crop])), { isSparse: true }), label).toBeUndefined();
    }
  }
});

test("a cone-beam scan is corrected as well as in HU, and identically at any offset", async () => {
  const [expected] = (await correctInMemory([coneBeam])).slices;
  const toHu = (values) => values.map((grey) => (grey + 1000) / 0.7 - 1000);
  const tissueRmse = (values) => computeTissueRmse(toHu(values), rods);
  const [inHu] = (await correctInMemory([rods.artifact])).slices;
  expect(tissueRmse(expected.values)).toBeLessThan(tissueRmse(coneBeam.values));
  expect(tissueRmse(expected.values)).toBeLessThan(1.1 * computeTissueRmse(inHu.values, rods));
  for (const offset of [-2000, -700, 150, 300, 1000, 32768]) {
    const { calibrated, slices } = await correctInMemory([mapSlice(coneBeam, (grey) => grey + offset)]);
    const restored = slices[0].values.map((grey) => grey - offset);
    expect([offset, calibrated]).toEqual([offset, true]);
    expect(largestDifference(restored, expected.values)).toBeLessThan(0.01);
  }
});

test("undeclared padding is not taken for air, whatever its value", async () => {
  const outside = outsideInscribedCircle(jaw);
  for (const paddingHu of [-3024, -2000, -1500, -1200, 0, 4095]) {
    const padded = withValues(jaw, replaced(jaw.values, outside, paddingHu));
    const { calibrated, slices } = await correctInMemory([padded]);
    expect([paddingHu, calibrated, slices[0].implant]).toEqual([paddingHu, false, undefined]);
  }
});

test("declared padding is excluded from the histogram wherever it lies", async () => {
  // The inside of the body is blanked, so that the padding touches no corner.
  const slice = mapSlice(body(1, 96), (hu) => (hu === 30 ? 9000 : hu + 1000));
  const scan = (padding) => slicesOf({ ...volumeOf([slice]), padding });
  expect((await calibrate(scan(undefined))).toGrey(20)).toBe(9000);
  expect((await calibrate(scan([9000, 9000])))?.toGrey(20) ?? 0).toBeLessThan(2000);
});

test("a declared RescaleType of HU outweighs inconclusive evidence, but not impossible values", async () => {
  const warnings = [];
  const calibrateDeclared = (slice) =>
    calibrate(
      { placement: volumeOf([slice]), read: async () => ({ ...slice, source: { isDeclaredHu: true } }) },
      { onWarning: (message) => warnings.push(message) },
    );
  expect(await calibrateDeclared(coneBeam)).toBeUndefined();
  expect(warnings).toEqual([expect.stringMatching(/declares HU.*--scale -\d+,-2\d\d\./)]);
  expect(await calibrateDeclared(mapSlice(coneBeam, (grey) => grey + 1000))).toBeDefined();
});

test("--scale overrides the detection on metal and sparse, and rejects invalid values", async () => {
  const input = await saveSlices(path("grey.nii"), [mapSlice(body(1), (hu) => hu + 1000)]);
  const run = (command, ...args) => destreak(command, input, "-o", path("out.nii"), "--force", ...args);
  expect((await run("metal", "--method", "li")).stderr).toMatch(/air at 0 and soft tissue at 1030[\s\S]*is 8\d\d HU/);
  expect((await run("metal", "--method", "li", "--scale", "hu")).stderr).toMatch(/^No metal.* is 1900 HU/);
  expect((await run("metal", "--method", "li", "--scale", "-140,1900")).stderr).toMatch(/^No metal.* is 20 HU/);
  expect(await run("sparse", "--scale", "hu")).toMatchObject({ status: 0, stderr: expect.not.stringMatching(/in HU/) });
  for (const [command, scale] of [
    ["metal", "grey"],
    ["sparse", "500,100"],
  ]) {
    expect(await run(command, "--scale", scale)).toMatchObject({ status: 2, stderr: expect.stringMatching(/--scale/) });
  }
});

testWithData("a crop of feet is unchanged, and a disc is found despite padding at -1500", async () => {
  const foot = await readCase("foot-crop");
  expect((await correctInMemory(foot)).slices[0].values).toBe(foot[0].values);
  const [head] = await readCase("padding-minus-1500");
  const { calibrated, slices } = await correctInMemory([head]);
  expect(calibrated).toBe(false);
  expect(head.values.every((hu, i) => hu < 3500 || slices[0].implant[i] === 1)).toBe(true);
});

testWithData("the cone-beam case with soft tissue at -300 is corrected like the same voxels plus 1000", async () => {
  const [slice] = await readCase("cbct-tissue-minus-300");
  const [[actual], [expected]] = [
    (await correctInMemory([slice])).slices,
    (await correctInMemory([mapSlice(slice, (grey) => grey + 1000)])).slices,
  ];
  expect(largestDifference(actual.values, slice.values)).toBeGreaterThan(100);
  expect(
    computeRmse(
      actual.values.map((grey) => grey + 1000),
      expected.values,
    ),
  ).toBeLessThan(0.01);
});

testWithData("a small cone-beam field without air suggests --scale, and loses its streaks with it", async () => {
  const field = await readCase("cbct-small-field");
  expect((await correctInMemory(field)).warnings).toContainEqual(expect.stringMatching(/--scale AIR,TISSUE/));
  const [{ values }] = (await correctInMemory(field, { scale: [100, 720] })).slices;
  // The dark band beside the filling.
  const countDark = (grey) => grey.filter((value) => value < 550).length;
  expect(countDark(values)).toBeLessThan(countDark(field[0].values) / 4);
});
