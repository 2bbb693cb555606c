import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { readScan, sparse } from "../dist/index.js";
import { reconstructIn } from "../src/simulation/case.ts";
import { counted, lineIntegrals } from "../src/simulation/sparse-scan.ts";
import { hasSparseViewStreaks } from "../src/sparse/streak-check.ts";
import { fanScan, parallelScan } from "../src/tomography/geometry.ts";
import { cut, withValues } from "../src/volume/image.ts";
import { findPadding } from "../src/volume/padding.ts";
import { Random } from "../src/volume/random.ts";
import { sliceOf } from "../src/volume/volume.ts";
import { body, largestDifference, saveSlices, scratch, shared, testWithData } from "./helpers.js";

const path = scratch();

/** The FBP of a body phantom's noisy projections, rounded and clipped as a scanner stores it. */
function simulateScan(geometry, photonCount = 1e5) {
  const phantom = body(1, geometry.image.size, geometry.image.spacing);
  const sinogram = counted(lineIntegrals(phantom, geometry), photonCount, new Random(1));
  const [{ values }] = reconstructIn(phantom, geometry, [sinogram]);
  return withValues(
    phantom,
    values.map((hu) => Math.max(-1024, Math.round(hu))),
  );
}

const cropSlice = (slice, ...rectangle) => ({ ...slice, ...cut(slice, ...rectangle, 0) });

/** Runs `sparse`, and returns its warnings and whether each slice of the output file differs from the input's. */
async function runSparse(slices, options = {}) {
  const [input, output, warnings] = [await saveSlices(path("input.nii"), slices), path("output.nii"), []];
  await sparse({ input, output, force: true, onWarning: (message) => warnings.push(message), ...options });
  const results = (await readScan(output)).slices;
  return { warnings, isChanged: slices.map(({ values }, i) => largestDifference(values, results[i]) !== 0) };
}

describe("streak detection", () => {
  const detectStreaks = (slice) => hasSparseViewStreaks(slice, findPadding(slice));

  test.each([
    [true, "30 parallel views", parallelScan(320, 1, 30)],
    [true, "120 parallel views", parallelScan(320, 1, 120)],
    [true, "60 fan views on an arc", fanScan(320, 1, 60, 600)],
    [true, "120 fan views on a flat detector", fanScan(320, 1, 120, 900, 1, "flat")],
    [false, "720 parallel views", parallelScan(320, 1, 720)],
    [false, "984 fan views", fanScan(320, 1, 984, 600)],
  ])("returns %s for %s, in the full image and in an off-axis crop", (expected, _, geometry) => {
    const slice = simulateScan(geometry, expected ? 1e5 : 5e3);
    expect([slice, cropSlice(slice, 90, 40, 170, 180)].map(detectStreaks)).toEqual([expected, expected]);
  });

  test("returns true for 240 parallel views, in the full image and in an off-axis crop", () => {
    const slice = simulateScan(parallelScan(512, 0.7, 240));
    expect([slice, cropSlice(slice, 80, 100, 220, 220)].map(detectStreaks)).toEqual([true, true]);
  });

  test("returns undefined for clipped air, whose corners are classified as padding", () => {
    expect(detectStreaks({ rows: 54, columns: 122, values: new Float32Array(54 * 122).fill(-1024) })).toBeUndefined();
  });
});

describe("the series decision", () => {
  const [sparseSlice, fullSlice] = [24, 720].map((viewCount) => simulateScan(parallelScan(80, 3, viewCount), 2e4));
  const emptySlice = withValues(fullSlice, new Float32Array(80 * 80).fill(-1000));

  test.each(["cascade", "r2net"])(
    "%s skips a noisy full scan with a warning, and --views overrides it",
    async (method) => {
      expect(await runSparse([fullSlice], { method })).toEqual({
        isChanged: [false],
        warnings: [expect.stringMatching(/input\.nii: no sparse-view streaks.*--views or --geometry/)],
      });
      expect((await runSparse([fullSlice], { method, views: 60 })).isChanged).toEqual([true]);
    },
  );

  test("the majority of the slices decides for all of them", async () => {
    expect((await runSparse([fullSlice, sparseSlice, fullSlice])).isChanged).toEqual([false, false, false]);
    expect(await runSparse([sparseSlice, fullSlice, sparseSlice])).toEqual({
      isChanged: [true, true, true],
      warnings: [],
    });
  });

  test("empty slices are not counted", async () => {
    expect((await runSparse([emptySlice, sparseSlice, emptySlice])).isChanged[1]).toBe(true);
  });
});

testWithData("a noisy real full-view scan is unchanged", async () => {
  const input = shared("ct/clean/train/Lung-PET-CT-Dx_Lung-Dx-A0170.nii.gz");
  expect(await sparse({ input, output: path("noisy.nii") })).toMatchObject({ changedSlices: 0 });
});

testWithData("a hundred crops of real full-view scans are unchanged, bit for bit", async () => {
  const random = new Random(1);
  const files = ["train", "validation", "test"].flatMap((split) =>
    readdirSync(shared(`ct/clean/${split}`))
      .sort()
      .map((name) => shared(`ct/clean/${split}/${name}`)),
  );
  for (let fileIndex = 0; fileIndex < 25; fileIndex++) {
    const file = random.pick(files);
    const volume = await readScan(file);
    for (let cropIndex = 0; cropIndex < 4; cropIndex++) {
      const slice = sliceOf(volume, random.index(volume.slices.length));
      const [rows, columns] = [slice.rows, slice.columns].map((size) =>
        Math.ceil(size * random.uniform(0.05, 1) ** 1.5),
      );
      const rectangle = [random.index(slice.rows - rows + 1), random.index(slice.columns - columns + 1), rows, columns];
      expect((await runSparse([cropSlice(slice, ...rectangle)])).isChanged, `${file} ${rectangle}`).toEqual([false]);
    }
  }
});
