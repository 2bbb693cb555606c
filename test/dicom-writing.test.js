import { spawnSync } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { convert, readScan } from "../src/index.ts";
import { withScan } from "../src/node/io/read-scan.ts";
import { writeSlices } from "../src/node/io/write-scan.ts";
import { scannerFile } from "./dicom-files.js";
import { body, largestDifference, saveSlices, scratch, shared, testWithData } from "./helpers.js";

const path = scratch();
const cornerstone = (name) => {
  const folder = shared("formats/dicom/cornerstone");
  return join(
    folder,
    readdirSync(folder).find((file) => file.includes(name)),
  );
};
const realSources = () => [
  ...["ct/dicom/spine-rods", "formats/dicom/tilt-philips", "formats/dicom/tilt-uneven-ge"].map(shared),
  ...["693_J2KI", "explicit_VR-UN", "MR_small_RLE"].map((name) => shared(`formats/dicom/pydicom/${name}.dcm`)),
  ...["chrH32", "chrI2", "chrX2"].map((name) => shared(`formats/dicom/charsets/${name}.dcm`)),
  ...["Deflated", "Implicit", "JPEGLSLossy", "JPEGProcess1T", "JPEGProcess14SV1"].map(cornerstone),
];

const instancesOf = (input) =>
  withScan(input, { anyImage: true }, async ({ placement, read }) => {
    const instances = [];
    for (const index of placement.positions.keys()) instances.push((await read(index)).source.instance);
    return instances;
  });

/** Each element's value bytes, by tag. */
function valuesOf({ dataSet: { elements, byteArray } }) {
  const hex = ({ dataOffset, length }) =>
    Buffer.from(byteArray.subarray(dataOffset, dataOffset + length)).toString("hex");
  return Object.fromEntries(Object.values(elements).map((element) => [element.tag, hex(element)]));
}

const REWRITTEN =
  /^x(0002....|....0000|0008(0008|001[2348]|103e|211[12])|0018a001|0020(000e|0011)|0028(010[6-9]|2110)|00880200|7fe00010)$/;

async function checkDerived(source, output) {
  const [originals, derived] = [await instancesOf(source), await instancesOf(output)];
  for (const [i, instance] of derived.entries()) {
    const before = originals[i];
    const kept = (of) => Object.entries(valuesOf(of)).filter(([tag]) => !REWRITTEN.test(tag));
    expect(kept(instance), source).toEqual(kept(before));
    for (const uid of ["SOPInstanceUID", "SeriesInstanceUID"]) expect(instance.text(uid)).not.toBe(before.text(uid));
    expect(instance.text("MediaStorageSOPInstanceUID")).toBe(instance.text("SOPInstanceUID"));
    expect(instance.text("ImageType")).toMatch(/^DERIVED\\SECONDARY\\/);
    expect(instance.text("SeriesDescription")).toMatch(/not for diagnosis/);
    expect(instance.dataSet.elements.x00082112.items[0].dataSet.string("x00081155")).toBe(
      before.text("SOPInstanceUID"),
    );
    expect(instance.has("LargestImagePixelValue")).toBe(false);
    const wasLossy = /\.4\.(50|51|81|91)$/.test(before.syntax) ? "01" : "";
    expect(instance.text("LossyImageCompression")).toBe(before.text("LossyImageCompression") || wasLossy);
  }
  return derived;
}

async function checkSameVoxels(source, output) {
  const [before, after] = [await readScan(source, { anyImage: true }), await readScan(output, { anyImage: true })];
  expect(after.positions).toHaveLength(before.positions.length);
  for (const [k, position] of before.positions.entries()) {
    const twin = after.positions.findIndex((other) => largestDifference(other, position) === 0);
    expect(largestDifference(after.slices[twin], before.slices[k])).toBe(0);
  }
}

test.each([true, false])(
  "a derived slice keeps other elements, and clamps clear of the padding (explicit: %s)",
  async (explicit) => {
    const [input, output] = [path(`${explicit}.dcm`), path(`derived-${explicit}`)];
    writeFileSync(input, scannerFile({}, explicit));
    await withScan(input, {}, ({ placement, read }) =>
      writeSlices({ path: output, placement, action: "test" }, async (add) =>
        add({ ...(await read(0)), values: Float32Array.of(-1024, 0, 9000, -3000) }),
      ),
    );
    const [instance] = await checkDerived(input, output);
    expect([...(await readScan(output)).slices[0]]).toEqual([-1024, 0, 3071, -1023]);
    expect(valuesOf(instance).x7fe00010).toMatch(/^00000084/);
    expect(instance.dataSet.elements.x0018a001.items.map(({ dataSet }) => dataSet.string("x00080070"))).toEqual([
      "earlier",
      "destreak",
    ]);
  },
);

test("new DICOM neither wraps values past 16 bits nor rounds small ones away", async () => {
  const slices = [Float32Array.of(-5000, 0, 40, 52000), Float32Array.of(0, 0.0192, 0.021, 0.05)];
  const [bright, faint] = (
    await readScan(
      await saveSlices(
        path("new"),
        slices.map((values) => ({ rows: 2, columns: 2, spacingMm: 1, values })),
      ),
    )
  ).slices;
  expect(bright).toEqual(slices[0]);
  expect(largestDifference(faint, slices[1])).toBeLessThan(1e-6);
});

testWithData("other people's files keep every other element, their voxels and their lossy flag", async () => {
  for (const [i, input] of realSources().entries()) {
    await convert({ input, output: path(`real${i}`) });
    await checkDerived(input, path(`real${i}`));
    await checkSameVoxels(input, path(`real${i}`));
  }
});

testWithData("big endian becomes what the same slice in little endian does", async () => {
  const [[big], [little]] = await Promise.all(
    ["BigEndian", "LittleEndianExplicit"].map(async (name) => {
      await convert({ input: cornerstone(`CTImage_${name}`), output: path(name) });
      return instancesOf(path(name));
    }),
  );
  const comparable = (instance) =>
    Object.entries(valuesOf(instance)).filter(([tag]) => tag === "x7fe00010" || !REWRITTEN.test(tag));
  expect(comparable(big)).toEqual(comparable(little));
});

testWithData("Enhanced CT becomes ordinary slices, each naming its frame", async () => {
  const input = shared("formats/dicom/pydicom/eCT_Supplemental.dcm");
  await convert({ input, output: path("enhanced") });
  await checkSameVoxels(input, path("enhanced"));
  const frames = (await instancesOf(path("enhanced"))).map(({ dataSet }) =>
    dataSet.elements.x00082112.items[0].dataSet.string("x00081160"),
  );
  expect(frames.toSorted()).toEqual(["1", "2"]);
});

const run = (tool, ...args) => spawnSync(tool, args, { encoding: "latin1" });
test.skipIf(run("dciodvfy").error || run("dcmdump").error)(
  "what we write adds no error under dciodvfy, and opens in dcmtk (skipped without them)",
  async () => {
    const firstIn = (folder) => join(folder, readdirSync(folder)[0]);
    const errors = (file) => run("dciodvfy", file).stderr.match(/^Error.*/gm) ?? [];
    const fresh = firstIn(await saveSlices(path("fresh"), [body(1)]));
    expect(errors(fresh)).toEqual([]);
    const real = process.env.DESTREAK_DATA
      ? [...realSources(), cornerstone("BigEndian"), shared("formats/dicom/pydicom/eCT_Supplemental.dcm")]
      : [];
    for (const [i, source] of [fresh, ...real].entries()) {
      const input = /(rods|philips|ge)$/.test(source) ? firstIn(source) : source;
      await convert({ input, output: path(`checked${i}`) });
      const written = firstIn(path(`checked${i}`));
      // dciodvfy cannot read a deflated file, so its twin says what was wrong before.
      const known = errors(input.includes("Deflated") ? cornerstone("CTImage_LittleEndianExplicit") : input);
      expect(
        errors(written).filter((error) => !known.includes(error)),
        input,
      ).toEqual([]);
      expect(run("dcmdump", "--quiet", written).status, input).toBe(0);
    }
  },
);
