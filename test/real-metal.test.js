// What the shipped default must never do to real scans.
import { expect } from "vitest";
import { metal, readScan } from "../dist/index.js";
import { average } from "../src/evaluation/metrics.ts";
import { writeScan } from "../src/node/io/write-scan.ts";
import { blur } from "../src/tomography/blur.ts";
import { atLeast, components, dilate, indicesOf, maskWhere } from "../src/volume/masks.ts";
import { extremes } from "../src/volume/vectors.ts";
import { scratch, shared, testWithData } from "./helpers.js";

const path = scratch();
const computeRms = (indices, a, b) => Math.sqrt(average(indices.map((i) => (a[i] - b[i]) ** 2)));

/** The input, the result, the implant and the uncertainty of each slice. */
async function correctVolume(volume) {
  const [input, output, saveMask, uncertainty] = ["input", "output", "mask", "sigma"].map((name) =>
    path(`${name}.nii`),
  );
  await writeScan(input, volume, "test");
  await metal({ input, output, saveMask, uncertainty, force: true, device: "cpu" });
  const [after, implant, sigma] = await Promise.all([output, saveMask, uncertainty].map((file) => readScan(file)));
  return volume.slices.map((before, i) => ({
    before,
    after: after.slices[i],
    implant: new Uint8Array(implant.slices[i]),
    sigma: sigma.slices[i],
  }));
}

/** With `step`, every so many slices of a file whose slices are not neighbours, or of a long one. */
async function readVolume(file, step = 1) {
  const volume = await readScan(shared(file));
  const slices = volume.slices.filter((_, i) => i % step === 0);
  return { ...volume, slices, positions: volume.positions.slice(0, slices.length) };
}

function selectRectangle({ columns }, values, [top, bottom], [left, right], applies) {
  const isInside = (i) => i >= top * columns && i < bottom * columns && i % columns >= left && i % columns < right;
  return indicesOf(maskWhere(values, (value, i) => isInside(i) && applies(value)));
}

for (const [name, file, step] of [
  ["spinal rods", "4D-Lung_113", 3],
  ["rods with screws", "4D-Lung_113_b", 3],
  ["metal outside the body", "Lung-PET-CT-Dx_A0001", 2],
  ["a port", "ACRIN-FLT-Breast_001_port", 1],
  ["wires", "Lung-Fused-CT-Pathology_0001", 1],
]) {
  testWithData(`${name}: 90% of the saturated area stays, in one piece, and a second run changes little`, async () => {
    const volume = await readVolume(`ct/metal/train/${file}.nii.gz`, step);
    const saturationHu = Math.max(...volume.slices.map((values) => extremes(values)[1]));
    const first = await correctVolume(volume);
    const second = await correctVolume({ ...volume, slices: first.map(({ after }) => after) });
    expect(first.some(({ implant }) => implant.includes(1))).toBe(true);
    for (const [index, { before, after, implant }] of first.entries()) {
      for (const region of components(volume, atLeast(before, saturationHu))) {
        const kept = new Uint8Array(before.length);
        for (const i of region) kept[i] = after[i] >= saturationHu;
        expect(indicesOf(kept).length / region.length).toBeGreaterThanOrEqual(0.9);
        expect(components(volume, kept)).toHaveLength(1);
      }
      const [area, secondArea] = [after, second[index].after].map(
        (values) => indicesOf(atLeast(values, saturationHu)).length,
      );
      expect(Math.abs(secondArea - area)).toBeLessThanOrEqual(0.03 * area);
      const tissue = indicesOf(maskWhere(after, (hu, i) => hu > -500 && !implant[i]));
      expect(computeRms(tissue, second[index].after, after)).toBeLessThan(10);
    }
  });
}

testWithData("a dental cone-beam scan keeps its front teeth, and the air in its mouth", async () => {
  const volume = await readVolume("ct/volumes/test/dental-cbct.nii.gz", 3);
  const slices = await correctVolume(volume);
  expect(slices.filter(({ implant }) => implant.includes(1)).length).toBeGreaterThan(slices.length / 2);
  const isLost = slices.flatMap(({ before, after }) =>
    selectRectangle(volume, before, [0, 85], [95, 185], (hu) => hu > 1200).map((i) => after[i] < 0.7 * before[i]),
  );
  expect(isLost.filter(Boolean).length / isLost.length).toBeLessThan(0.02);
  for (const { before, after } of slices) {
    const air = selectRectangle(
      volume,
      blur({ ...volume, values: before }, 2),
      [50, 125],
      [100, 180],
      (hu) => hu < -750,
    );
    expect(air.filter((i) => after[i] > -500).length).toBeLessThanOrEqual(0.02 * air.length);
  }
});

testWithData("a catheter keeps 70% of its cross-section in every slice", async () => {
  const volume = await readVolume("cases/images/catheter.nii.gz");
  for (const { before, after } of await correctVolume(volume)) {
    const section = selectRectangle(volume, before, [195, 215], [200, 222], (hu) => hu > 1000);
    expect(section.length).toBeGreaterThanOrEqual(10);
    expect(section.filter((i) => after[i] > 1000).length / section.length).toBeGreaterThanOrEqual(0.7);
  }
});

testWithData("saturated contrast without streaks is kept, and the body stays within 5 HU RMS", async () => {
  for (const { before, after } of await correctVolume(await readVolume("cases/images/bright-contrast.nii.gz"))) {
    expect(computeRms(indicesOf(atLeast(before, -500)), before, after)).toBeLessThan(5);
    expect(indicesOf(atLeast(before, 2000)).every((i) => after[i] === before[i])).toBe(true);
  }
});

testWithData("bone between two steel rods lies in the most uncertain tenth of the tissue", async () => {
  const volume = await readVolume("cases/images/insert-phantom.nii.gz");
  const [, truth] = (await readVolume("cases/images/insert-phantom-truth.nii.gz")).slices;
  const [, { sigma, implant }] = await correctVolume(volume);
  const insert = selectRectangle(volume, truth, [186, 198], [186, 198], (hu) => hu > 400);
  const insertSigmaHu = average(insert.map((i) => sigma[i]));
  const near = dilate(volume, implant, 2);
  const tissue = indicesOf(maskWhere(truth, (hu, i) => hu > -500 && !near[i]));
  expect(tissue.filter((i) => sigma[i] > insertSigmaHu).length / tissue.length).toBeLessThan(0.1);
});
