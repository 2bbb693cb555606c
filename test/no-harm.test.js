// What the shipped default must never do. Each test runs the models in models/.
import { beforeAll, describe, expect, test } from "vitest";
import { metal, readScan } from "../dist/index.js";
import { average, scoreSlice } from "../src/evaluation/metrics.ts";
import { dice } from "../src/evaluation/overlap.ts";
import { correctMetal } from "../src/metal/correct.ts";
import { openNetwork } from "../src/nn/model-file.ts";
import { readPatients } from "../src/node/corpus.ts";
import { writeScan } from "../src/node/io/write-scan.ts";
import { loadModel } from "../src/node/models.ts";
import { nativeRuntime } from "../src/node/onnx-runtime.ts";
import { metalCase } from "../src/simulation/case.ts";
import { jawPhantom, jawWithFillings } from "../src/simulation/jaw-phantom.ts";
import { paperAcquisition, paperMetalCase } from "../src/simulation/paper-protocol.ts";
import { centerOfPixel, coverage, paint, resized } from "../src/simulation/shapes.ts";
import { scanScene, wideMetalCase } from "../src/simulation/wide-protocol.ts";
import { drawScanner } from "../src/simulation/wide-scanner.ts";
import { generateScene } from "../src/simulation/wide-scene.ts";
import { blur } from "../src/tomography/blur.ts";
import { restored, spreadOver } from "../src/training/data.ts";
import { withValues } from "../src/volume/image.ts";
import { dilate, indicesOf, maskWhere, outsideInscribedCircle, replaced } from "../src/volume/masks.ts";
import { Random } from "../src/volume/random.ts";
import { quantile } from "../src/volume/vectors.ts";
import { moved, volumeOf } from "../src/volume/volume.ts";
import { body, largestDifference, normals, saveSlices, scratch, shared, testWithData } from "./helpers.js";

const path = scratch();
const jaw = jawWithFillings(new Random(0));
const correctors = { li: { method: "li" }, nmar: { method: "nmar" } };
const guided = async (slice) => (await correctMetal(correctors.guided, slice)).values;
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const rms = (indices, at) => Math.sqrt(average(indices.map((i) => at(i) ** 2)));
const psnr = (values, { truth, mask }) => scoreSlice("metal", withValues(truth, values), truth, mask).psnrDb;

/** Patients that training never saw, or without them, phantoms with noise. */
let slices;

beforeAll(async () => {
  for (const method of ["guided", "beta-cyclegan"]) {
    correctors[method] = { method, network: await openNetwork(nativeRuntime("cpu", 2), await loadModel(method)) };
  }
  slices = process.env.DESTREAK_DATA
    ? spreadOver([...(await readPatients(shared("ct/clean/validation"), () => true)).values()], 12).map(restored)
    : Array.from({ length: 12 }, (_, seed) => {
        const slice = body(seed, 320, 1);
        const noise = normals(slice.values.length, seed, 15);
        return withValues(
          slice,
          slice.values.map((hu, i) => hu + noise[i]),
        );
      });
});

describe.each(["guided", "beta-cyclegan", "nmar", "li"])("%s", (method) => {
  test("returns a slice without metal bit for bit", async () => {
    for (const slice of [jaw.truth, slices[0]]) {
      const { values, implant } = await correctMetal(correctors[method], slice);
      expect(implant).toBeUndefined();
      expect(Buffer.from(values.buffer).equals(Buffer.from(slice.values.buffer))).toBe(true);
    }
  });

  test("gives the implant back at its true size with its values, and the padding too", async () => {
    const outside = outsideInscribedCircle(jaw.artifact);
    const padded = withValues(jaw.artifact, replaced(jaw.artifact.values, outside, -3024));
    const { values, implant } = await correctMetal(correctors[method], padded);
    expect(dice(implant, jaw.mask)).toBeGreaterThan(0.95);
    expect(
      dice(
        maskWhere(values, (hu) => hu > 3100),
        jaw.mask,
      ),
    ).toBeGreaterThan(0.95);
    expect([...indicesOf(implant), ...indicesOf(outside)].every((i) => values[i] === padded.values[i])).toBe(true);
    expect(values.filter((hu) => hu === -3024)).toHaveLength(indicesOf(outside).length);
  });
});

describe("guided, on seeded cases of both protocols", () => {
  let cases;
  beforeAll(async () => {
    cases = [];
    for (const [i, slice] of slices.entries()) {
      const random = new Random(7, i);
      const scan =
        i % 3 === 0 ? paperMetalCase(slice, random) : wideMetalCase(slice, drawScanner(slice, random), random);
      cases.push({ ...scan, ...(await correctMetal(correctors.guided, scan.artifact)) });
    }
  });

  test("finds the metal with a Dice of 0.9", () => {
    expect(average(cases.map(({ implant, mask }) => (implant ? dice(implant, mask) : 0)))).toBeGreaterThan(0.9);
  });

  test("leaves no slice worse than it came", () => {
    for (const scan of cases) expect(psnr(scan.values, scan)).toBeGreaterThanOrEqual(psnr(scan.artifact.values, scan));
  });

  test("keeps noise and sharpness away from the streaks within 10% of the truth's", () => {
    const ratios = cases.map(({ artifact, truth, values, mask }) => {
      // Away from the streaks: the half of the body, 20 mm or more from the metal, where the input is least wrong.
      const wrong = blur(
        withValues(
          truth,
          artifact.values.map((hu, i) => (hu - truth.values[i]) ** 2),
        ),
        5,
      );
      const near = dilate(truth, mask, 20 / truth.spacingMm);
      const inBody = indicesOf(maskWhere(truth.values, (hu, i) => hu > -500 && !near[i]));
      const limit = median(inBody.map((i) => wrong[i]));
      const smooth = blur(truth, 1.5);
      const slope = (image, i) =>
        Math.hypot(image[i + 1] - image[i - 1], image[i + truth.columns] - image[i - truth.columns]) || 0;
      const away = inBody.filter((i) => wrong[i] <= limit).sort((a, b) => slope(smooth, a) - slope(smooth, b));
      const [flat, edges] = [away.slice(0, away.length / 2), away.slice(-away.length / 20)];
      const noise = (image) => {
        const base = blur(withValues(truth, image), 1.5);
        return rms(flat, (i) => image[i] - base[i]);
      };
      const sharpness = (image) => rms(edges, (i) => slope(image, i));
      return [noise, sharpness].map((measure) => measure(values) / measure(truth.values));
    });
    for (const measure of [0, 1]) expect(Math.abs(median(ratios.map((pair) => pair[measure])) - 1)).toBeLessThan(0.1);
    expect(Math.min(...ratios.map(([, sharpness]) => sharpness))).toBeGreaterThan(0.9);
  });

  test("has 80% of its errors over 150 HU in the most uncertain tenth of the tissue", () => {
    const pixels = cases.flatMap(({ truth, mask, implant, values, deviation }) =>
      indicesOf(maskWhere(truth.values, (hu, i) => hu > -500 && !mask[i] && !implant?.[i])).map((i) => ({
        sigma: deviation?.[i] ?? 0,
        isLarge: Math.abs(values[i] - truth.values[i]) > 150,
      })),
    );
    const threshold = quantile(
      pixels.map(({ sigma }) => sigma),
      0.9,
    );
    const large = pixels.filter(({ isLarge }) => isLarge);
    expect(large.length).toBeGreaterThan(100);
    expect(large.filter(({ sigma }) => sigma > threshold).length / large.length).toBeGreaterThanOrEqual(0.8);
  });

  test("corrects streaks in air, and grows no tissue outside the skin", () => {
    const errors = cases.map(({ artifact, truth, values, mask }) => {
      const near = dilate(
        truth,
        maskWhere(truth.values, (hu, i) => hu > -800 || mask[i]),
        3,
      );
      const air = indicesOf(maskWhere(near, (is) => !is));
      const tissueMm2 = (image) => air.filter((i) => image[i] > -300).length * truth.spacingMm ** 2;
      expect(tissueMm2(values)).toBeLessThanOrEqual(tissueMm2(artifact.values) / 4 + 10);
      return [artifact.values, values].map((image) => rms(air, (i) => image[i] - truth.values[i]));
    });
    // The protocol also has cases with weak streaks or none.
    const remaining = errors.filter(([before]) => before > 30).map(([before, after]) => after / before);
    expect(remaining.length).toBeGreaterThanOrEqual(cases.length / 2);
    expect(median(remaining)).toBeLessThan(0.5);
  });
});

test("a 6 mm lesion of 40 HU, 20 to 40 mm from the metal, keeps 70% of its contrast or is flagged, and none appears unflagged", async () => {
  const [kept, ghosts, invented] = [[], [], []];
  for (const [seed, slice] of slices.entries()) {
    const scanner = drawScanner(slice, new Random(8, seed));
    const scene = generateScene(slice, scanner, new Random(9, seed));
    const without = scanScene(scene, scanner, new Random(10));
    const { truth, mask } = without;
    const view = { size: truth.rows, spacingMm: truth.spacingMm };
    const [within20, within40] = [23, 43].map((mm) => dilate(truth, mask, mm / truth.spacingMm));
    const soft = blur(truth, 3);
    const places = indicesOf(maskWhere(soft, (hu, i) => Math.abs(hu) < 120 && within40[i] && !within20[i]));
    if (places.length === 0) continue;
    const random = new Random(11, seed);
    const disc = (index) => ({ ...centerOfPixel(view, index), halfLength: 3, halfWidth: 3 });
    const lesion = disc(random.pick(places));
    for (const [index, share] of coverage(scene.grid, lesion)) scene.tissue[index] += 40 * share;
    const withLesion = scanScene(scene, scanner, new Random(10));

    const meanIn = (shape, a, b) => average([...coverage(view, shape, 1).keys()].map((i) => a[i] - b[i]));
    const { values: after, deviation } = await correctMetal(correctors.guided, withLesion.artifact);
    const { values: before, deviation: deviationWithout } = await correctMetal(correctors.guided, without.artifact);
    kept.push(meanIn(lesion, after, before) / meanIn(lesion, withLesion.truth.values, truth.values));
    // Flagged means that the lesion's contrast is within two predicted standard deviations.
    const isFlagged = (shape, sigma) => average([...coverage(view, shape, 1).keys()].map((i) => sigma?.[i] ?? 0)) >= 20;
    expect(kept.at(-1) >= 0.7 || isFlagged(lesion, deviation), `seed ${seed} keeps ${kept.at(-1)}`).toBe(true);
    const elsewhere = Array.from({ length: 100 }, () => disc(random.pick(places))).filter(
      ({ x, y }) => Math.hypot(x - lesion.x, y - lesion.y) > 10,
    );
    ghosts.push(Math.max(...elsewhere.map((shape) => Math.abs(meanIn(shape, after, before)))));
    // A spot that stands out from its surroundings by half the lesion's contrast, where the input did not, could pass for one.
    const standsOut = (shape, image) =>
      (4 / 3) * Math.abs(meanIn(shape, image, truth.values) - meanIn(resized(shape, 2), image, truth.values));
    const isInvented = (shape) => standsOut(shape, before) > 20 + standsOut(shape, without.artifact.values);
    const spots = elsewhere.filter(isInvented);
    expect(spots.filter((shape) => !isFlagged(shape, deviationWithout))).toEqual([]);
    invented.push(spots.length);
  }
  expect(kept.length).toBeGreaterThan(6);
  expect(median(kept)).toBeGreaterThan(0.8);
  expect(median(ghosts)).toBeLessThan(4);
  expect(median(invented)).toBeLessThanOrEqual(1);
});

test("neighbouring slices do not flicker", async () => {
  const clean = jawPhantom();
  const grid = { size: clean.rows, spacingMm: clean.spacingMm };
  const scans = [0, 1, 2, 3, 4].map((slice) => {
    // Two rods that drift and thicken from slice to slice, clipped as a scanner would.
    const fill = new Float32Array(clean.values.length);
    const radius = 2.5 + 0.1 * slice;
    for (const x of [-16, 16]) {
      paint(grid, fill, { x: x + 0.15 * slice, y: 58, halfLength: radius, halfWidth: radius }, 1);
    }
    const { artifact } = metalCase(
      clean,
      clean.values,
      [{ material: "steel", fill }],
      paperAcquisition(grid),
      new Random(slice),
    );
    return withValues(
      artifact,
      blur(artifact, 0.6).map((hu) => Math.min(3071, Math.max(-1024, hu))),
    );
  });
  const outputs = [];
  for (const scan of scans) outputs.push(await guided(scan));
  const near = dilate(
    clean,
    maskWhere(scans[4].values, (hu) => hu > 3000),
    5,
  );
  const tissue = indicesOf(maskWhere(clean.values, (hu, i) => hu > -500 && !near[i]));
  const jumps = (stack) => stack.slice(1).map((values, k) => rms(tissue, (i) => values[i] - stack[k][i]));
  const inputJumps = jumps(scans.map(({ values }) => values));
  for (const [k, jump] of jumps(outputs).entries()) expect(jump).toBeLessThan(Math.min(10, inputJumps[k]));
});

test("a cone-beam scan in grey values is corrected like one in HU, and returned in its own scale", async () => {
  const toGrey = (hu) => 150 + 0.8 * (hu + 1000);
  const grey = [jaw.artifact, jaw.truth].map((slice) =>
    withValues(
      slice,
      slice.values.map((hu) => Math.round(Math.min(4095, Math.max(0, toGrey(hu))))),
    ),
  );
  const result = await metal({ input: await saveSlices(path("grey.nii"), grey), output: path("grey-out.nii") });
  expect(result).toMatchObject({ calibrated: true, changedSlices: 1 });
  const [first, second] = (await readScan(path("grey-out.nii"))).slices;
  expect(
    psnr(
      first.map((value) => (value - 150) / 0.8 - 1000),
      jaw,
    ),
  ).toBeGreaterThan(psnr(jaw.artifact.values, jaw) + 5);
  expect(largestDifference(second, grey[1].values)).toBe(0);
});

test("a coronal volume is corrected in its axial planes", async () => {
  const { artifact } = paperMetalCase(body(5, 96, 2), new Random(5));
  const axial = [artifact, body(6, 96, 2)];
  const rowOf = ({ values }, row) => [...values.subarray(row * 96, (row + 1) * 96)];
  const planes = Array.from({ length: 96 }, (_, row) => Float32Array.from(axial.flatMap((slice) => rowOf(slice, row))));
  const positions = planes.map((_, row) => moved([0, 0, 0], [0, 2, 0], row));
  await writeScan(
    path("coronal.nii"),
    { ...volumeOf(axial), rows: 2, slices: planes, rowStep: [0, 0, -2], sliceStep: [0, 2, 0], positions },
    "test",
  );
  await metal({ input: path("coronal.nii"), output: path("coronal-out.nii") });
  const { slices: result } = await readScan(path("coronal-out.nii"));
  const plane = (k) => result.flatMap((values) => rowOf({ values }, k));
  expect(largestDifference(await guided(artifact), plane(0))).toBeLessThan(0.1);
  expect(largestDifference(axial[1].values, plane(1))).toBe(0);
});

testWithData("real teeth are not taken for metal, and real fillings are", async () => {
  const listSlicesWithMetal = async (file) => {
    await metal({ input: shared(file), output: path("teeth.nii"), saveMask: path("teeth-mask.nii"), force: true });
    const [before, after, masks] = await Promise.all(
      [shared(file), path("teeth.nii"), path("teeth-mask.nii")].map(async (name) => (await readScan(name)).slices),
    );
    return [...before.keys()].filter((i) => masks[i].includes(1) || largestDifference(before[i], after[i]) > 0);
  };
  expect(await listSlicesWithMetal("ct/metal/train/ACRIN-FLT-Breast_001_jaw.nii.gz")).toEqual([6, 7, 8, 9]);
  expect(await listSlicesWithMetal("ct/clean/train/VisibleHuman_female_jaw.nii.gz")).toEqual([]);
});

testWithData("MR is refused", async () => {
  await expect(metal({ input: shared("formats/dicom/pydicom/MR_small.dcm"), output: path("mr") })).rejects.toThrow(
    /no CT slices \(modality MR\)/,
  );
});
