import { expect, test } from "vitest";
import { metal } from "../dist/index.js";
import { Frame } from "../src/formats/dicom/frame.ts";
import { freshSlice, newStudy } from "../src/formats/dicom/fresh.ts";
import { Instance } from "../src/formats/dicom/instance.ts";
import { SaturationEstimator } from "../src/metal/saturation.ts";
import { paperMetalCase } from "../src/simulation/paper-protocol.ts";
import { withValues } from "../src/volume/image.ts";
import { eachNear } from "../src/volume/masks.ts";
import { Random } from "../src/volume/random.ts";
import { extremes } from "../src/volume/vectors.ts";
import { volumeOf } from "../src/volume/volume.ts";
import { body, destreak, normals, saveSlices, scratch, testWithData } from "./helpers.js";
import { computeRmse, computeTissueRmse, correctInMemory, readCase } from "./in-memory.js";

const path = scratch();
const SIZE = 48;
const noise = normals(SIZE * SIZE, 1, 15);
const background = body(1, SIZE, 1).values.map((hu, i) => Math.round(Math.min(hu, 30) + noise[i]));

/** Noisy soft tissue with discs on its middle row. Each peaks at `peakHu` in a single pixel. */
function createSlice(...discs) {
  const slice = { rows: SIZE, columns: SIZE, spacingMm: 1, values: background.slice() };
  for (const { peakHu, column = 20, radius = 1.5 } of discs) {
    const center = (SIZE / 2) * SIZE + column;
    eachNear(slice, center, radius, (i) => {
      slice.values[i] = i === center ? peakHu : peakHu - 100 + Math.round(noise[i]);
    });
  }
  return slice;
}

const createWire = (peaksHu) => peaksHu.map((peakHu) => createSlice({ peakHu }));
const clipSlice = (slice, maxHu) =>
  withValues(
    slice,
    slice.values.map((hu) => Math.min(maxHu, Math.round(hu))),
  );
const getMetalIndices = ({ slices }) => [...slices.keys()].filter((index) => slices[index].implant);
const findMetalSlices = async (slices, options) => getMetalIndices(await correctInMemory(slices, options));

test("an implant is followed in both directions, down to a lower threshold, and not across a gap", async () => {
  const peaksHu = [2900, 200, 2000, 2600, 3069, 3071, 3069, 2100, 1500, 2900];
  expect(await findMetalSlices(createWire(peaksHu))).toEqual([2, 3, 4, 5, 6, 7]);
  expect(await findMetalSlices(createWire(peaksHu.with(5, 3070)))).toEqual([]);
});

test("an oblique wire is followed, but neither a separate bright spot nor enamel on dentine is", async () => {
  const oblique = [3500, 2700, 2700, 2700].map((peakHu, i) => createSlice({ peakHu, column: 14 + 3 * i }));
  expect(await findMetalSlices(oblique)).toEqual([0, 1, 2, 3]);
  expect(await findMetalSlices([oblique[0], oblique[3]])).toEqual([0]);
  const tooth = createSlice({ peakHu: 1700, radius: 5 }, { peakHu: 2900 });
  expect(await findMetalSlices([createSlice({ peakHu: 3500 }), tooth])).toEqual([0]);
});

test("tracking reads each slice once, in order, and a bounded number ahead", async () => {
  const wire = createWire(Array(150).fill(2800).with(75, 3500));
  const readIndices = [];
  let [maxLookAhead, correctedCount] = [0, 0];
  const correct = async ({ slice, candidates }) => {
    maxLookAhead = Math.max(maxLookAhead, readIndices.length - (43 + correctedCount++));
    return { values: slice.values, implant: candidates.seeds };
  };
  const indices = await findMetalSlices(wire, { scale: "hu", correct, onRead: (index) => readIndices.push(index) });
  expect([indices[0], indices.at(-1), indices.length]).toEqual([75 - 32, 75 + 32, 65]);
  expect(readIndices).toEqual([...wire.keys()]);
  expect(maxLookAhead).toBeLessThan(40);
});

test.each([2000, 2500, 2976, 3071, 4095, undefined])("metal is found, with the saturation at %s", async (maxHu) => {
  const tasks = [];
  const correct = async ({ slice, candidates }) => {
    tasks.push(candidates);
    return { values: slice.values, implant: candidates.seeds };
  };
  // The first slice alone has too few saturated pixels to show the clipping.
  const slices = [0.5, 1.5, 1.5].map((radius) => clipSlice(createSlice({ peakHu: 9000, radius }), maxHu ?? Infinity));
  expect(await findMetalSlices(slices, { correct })).toEqual([0, 1, 2]);
  expect(tasks.map(({ saturationHu }) => saturationHu)).toEqual([maxHu, maxHu, maxHu]);
});

test("repeated slices and noise-free phantoms are not taken for clipped", async () => {
  expect(await findMetalSlices(createWire(Array(12).fill(2400)))).toEqual([]);
  const phantom = body(1);
  expect(
    await findMetalSlices([
      withValues(
        phantom,
        phantom.values.map((hu) => (hu === 900 ? 2400 : hu)),
      ),
    ]),
  ).toEqual([]);
});

test("the header's limit confirms a saturation value that too few voxels show", () => {
  const slice = clipSlice(createSlice({ peakHu: 9000, radius: 1 }), 2047);
  const estimateSaturation = (maxStorableHu) => {
    const estimator = new SaturationEstimator();
    estimator.add(slice, 2047, maxStorableHu);
    return estimator.saturationHu;
  };
  expect([2047, 32767, undefined].map(estimateSaturation)).toEqual([2047, undefined, undefined]);
});

test("a DICOM frame declares its highest storable value, and HU only through RescaleType", async () => {
  const readDeclared = async (attributes) => {
    const study = newStudy(volumeOf([createSlice()]));
    const file = freshSlice({ ...study, ...attributes }, [0, 0, 0], background, 1);
    const { maxStorableValue, isDeclaredHu } = await Frame.read(new Instance(file), 0);
    return [maxStorableValue, isDeclaredHu];
  };
  expect(await readDeclared({ BitsStored: 12, HighBit: 11, RescaleType: "HU" })).toEqual([2047, true]);
  expect(await readDeclared({ BitsStored: 12, HighBit: 11, PixelRepresentation: 0 })).toEqual([4095, false]);
});

test("a scan clipped at 2000 HU is corrected as well as at 3071, and stays within its range", async () => {
  const rods = paperMetalCase(body(5, 96, 2), new Random(5));
  const clipped = clipSlice(rods.artifact, 2000);
  const [{ values }] = (await correctInMemory([clipped])).slices;
  const [at3071] = (await correctInMemory([clipSlice(rods.artifact, 3071)])).slices;
  expect(computeTissueRmse(values, rods)).toBeLessThan(computeTissueRmse(clipped.values, rods));
  expect(computeTissueRmse(values, rods)).toBeLessThan(1.1 * computeTissueRmse(at3071.values, rods));
  expect(extremes(values)[1]).toBe(2000);
});

test("the warnings say why slices were left unchanged", async () => {
  const getWarnings = async (slices, options) => (await correctInMemory(slices, options)).warnings.join("\n");
  expect(await getWarnings(createWire([3500, 2700]))).toBe("");
  expect(await getWarnings(createWire([1200, 2800]))).toMatch(/^No metal.*2800 HU, below the threshold of 3071 HU/);
  expect(await getWarnings(createWire([3500, 200, 2700, 2800, 200, 2600]))).toMatch(
    /^3 slices \(index 2-3, 5\) were left unchanged.*2800 HU/,
  );
  expect(await getWarnings([clipSlice(createSlice({ peakHu: 9000 }), 1600)])).toMatch(/^No metal.*clipped at 1600 HU/);
  const rejectAll = async ({ slice }) => ({ values: slice.values });
  expect(await getWarnings(createWire([3500]), { correct: rejectAll })).toMatch(/^No metal.*\(index 0\).*network/);
});

test("--threshold lowers and raises what counts as metal", async () => {
  const input = await saveSlices(path("wires.nii"), createWire([1300, 200, 3500, 200, 9000]));
  const options = { input, output: path("wires-out.nii"), method: "li", force: true };
  const { stdout } = await destreak("metal", input, "-o", options.output, "--method", "li", "--threshold", 1200);
  expect(stdout).toMatch(/changed 3 of 5/);
  expect((await metal(options)).changedSlices).toBe(2);
  expect((await metal({ ...options, threshold: 5000 })).changedSlices).toBe(1);
  await expect(metal({ ...options, threshold: 40 })).rejects.toThrow(/--threshold must be at least 500 HU, not 40/);
  await expect(metal({ ...options, threshold: 2000, mask: input })).rejects.toThrow(/not both/);
});

test.each(["dicom", "scan.nii.gz", "scan.nrrd", "scan.mha", "scan.tif"])(
  "a second run on %s warns that the input is already corrected",
  async (name) => {
    const run = async (input, output) => {
      const warnings = [];
      await metal({ input, output, method: "li", force: true, onWarning: (message) => warnings.push(message) });
      return warnings.join("\n");
    };
    expect(await run(await saveSlices(path("original.nii"), createWire([3500])), path(name))).toBe("");
    expect(await run(path(name), path("second.nii"))).toMatch(/already an output of destreak \(metal li\)/);
  },
);

testWithData("the catheter is seeded in every slice, and the rods clipped at 2000 HU are found whole", async () => {
  const correct = async ({ slice, candidates }) => ({ values: slice.values, implant: candidates.seeds });
  const catheter = await readCase("catheter");
  expect(await findMetalSlices(catheter, { correct })).toEqual([...catheter.keys()]);
  const [rods] = await readCase("clipped-at-2000");
  const [{ implant, values }] = (await correctInMemory([rods])).slices;
  expect(rods.values.every((hu, i) => hu < 2000 || implant[i] === 1)).toBe(true);
  expect(computeRmse(values, rods.values)).toBeGreaterThan(10);
});
