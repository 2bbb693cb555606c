import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import codecs from "dcmjs-codecs";
import { zipSync } from "fflate";
import { expect, test } from "vitest";
import { info, readScan } from "../src/index.ts";
import { compressedFile, RLE_FRAGMENT, scannerFile } from "./dicom-files.js";
import { body, saveSlices, scratch, shared, testWithData } from "./helpers.js";

const path = scratch();

function read(bytes, name = "slice.dcm") {
  writeFileSync(path(name), bytes);
  return readScan(path(name));
}

const valuesOf = async (bytes) => [...(await read(bytes)).slices[0]];

test("stored bits are read by BitsStored, HighBit and sign, and a data set needs no preamble", async () => {
  expect(await valuesOf(scannerFile())).toEqual([-1024, 0, 76, -1000]);
  const signed = { PixelRepresentation: 1, RescaleIntercept: "0", RescaleSlope: "0.5" };
  expect(await valuesOf(scannerFile({ ...signed, PixelData: Uint16Array.of(0x0fff, 0xffff, 0x07ff, 0x0800) }))).toEqual(
    [-0.5, -0.5, 1023.5, -1024],
  );
  expect(
    await valuesOf(scannerFile({ ...signed, HighBit: 15, PixelData: Uint16Array.of(0xfff0, 0x0027, 0, 0) })),
  ).toEqual([-0.5, 1, 0, 0]);
  for (const explicit of [true, false]) {
    const file = scannerFile({}, explicit);
    for (const start of [132, 144 + file.readUInt32LE(140)]) {
      expect(await valuesOf(file.subarray(start))).toEqual([-1024, 0, 76, -1000]);
    }
  }
});

test("run-length pixels are decoded, and refused if a segment ends early", async () => {
  expect(await valuesOf(compressedFile("5", RLE_FRAGMENT, { RescaleIntercept: "0" }))).toEqual([258, 258, 259, 260]);
  await expect(read(compressedFile("5", RLE_FRAGMENT.subarray(0, -3)))).rejects.toThrow(/slice.dcm: .*cut short/);
});

test.each([
  ["4.201", "encodeHtJpeg2000"],
  ["4.90", "encodeJpeg2000"],
  ["4.80", "encodeJpegLs"],
  ["4.70", "encodeJpeg"],
])("signed pixels in syntax %s come back exactly, and never from a cut stream", async (suffix, encode) => {
  const stored = Int16Array.from(body(1).values, (hu, i) => hu + (i % 13));
  await codecs.NativeCodecs.initializeAsync();
  const format = {
    width: 64,
    height: 64,
    bitsAllocated: 16,
    bitsStored: 16,
    samplesPerPixel: 1,
    pixelRepresentation: 1,
    photometricInterpretation: "MONOCHROME2",
  };
  const stream = codecs.NativeCodecs[encode](
    new codecs.Context({ ...format, decodedBuffer: new Uint8Array(stored.buffer) }),
    { lossy: false },
  ).getEncodedBuffer();
  const header = { Rows: 64, Columns: 64, BitsStored: 16, HighBit: 15, PixelRepresentation: 1, RescaleIntercept: "0" };
  expect(await valuesOf(compressedFile(suffix, stream, header))).toEqual([...stored]);
  await expect(read(compressedFile(suffix, stream.subarray(0, stream.length / 2), header))).rejects.toThrow(
    /cut short/,
  );
  await expect(read(compressedFile(suffix, stream, { ...header, Rows: 32 }))).rejects.toThrow(/not of the size/);
});

const slice = (z, changes) =>
  scannerFile({ InstanceNumber: `${z + 10}`, ImagePositionPatient: `0\\0\\${z}`, ...changes });
const CD = {
  "IMAGES/A": slice(10, { RescaleIntercept: "-1000" }),
  "IMAGES/B": slice(-10),
  "IMAGES/deeper/C": slice(0),
  "IMAGES/copy of C": slice(0),
  "IMAGES/scout": slice(80, { ImageType: "ORIGINAL\\PRIMARY\\LOCALIZER" }),
  "IMAGES/._A.dcm": Buffer.from("resource fork"),
  "README.TXT": Buffer.from("viewer"),
  LOCKFILE: Buffer.alloc(0),
};

test("a CD is read by position, past copies, scouts and stray files, and so is its zip", async () => {
  mkdirSync(path("cd/IMAGES/deeper"), { recursive: true });
  for (const [name, bytes] of Object.entries(CD)) writeFileSync(path("cd", name), bytes);
  const volume = await readScan(path("cd"));
  expect(volume.positions.map((at) => at[2])).toEqual([-10, 0, 10]);
  expect(volume.slices.map((values) => values[1])).toEqual([0, 0, 24]);
  expect(await read(zipSync(CD), "cd.zip")).toEqual(volume);
  expect(JSON.stringify(await info({ input: path("cd") }))).not.toContain("secret");

  writeFileSync(path("cd/more.zip"), zipSync({ other: slice(81, { SeriesInstanceUID: "1.2.4", SeriesNumber: "7" }) }));
  await expect(readScan(path("cd"))).rejects.toThrow(/2 CT series.*--series: 2 \(CT, 3 files\), 7/);
  expect((await readScan(path("cd"), { series: "7" })).slices).toHaveLength(1);
});

test("a zip that climbs out of itself, or is corrupt, is refused", async () => {
  await expect(read(zipSync({ "../out.dcm": slice(0) }), "climbs.zip")).rejects.toThrow(
    /climbs.zip: invalid relative path/,
  );
  const zip = Buffer.from(zipSync({ A: slice(0), B: slice(1) }, { level: 0 }));
  zip[zip.indexOf("earlier")]++;
  await expect(read(zip, "corrupt.zip")).rejects.toThrow(/A: is corrupt/);
});

test("slices that make no one volume are refused by name", async () => {
  const refusal = (changes) => read(zipSync({ A: slice(0), B: slice(5, changes) }), "odd.zip");
  await expect(refusal({ ImagePositionPatient: "0\\0\\0" })).rejects.toThrow(/B and A lie at the same place/);
  await expect(refusal({ PixelSpacing: "2\\2" })).rejects.toThrow(/B differs from A/);
  await expect(refusal({ ImagePositionPatient: "" })).rejects.toThrow(/B: has no ImagePositionPatient/);
  await expect(read(zipSync({ IM9: slice(0), IM10: Buffer.from("overwritten") }), "lost.zip")).rejects.toThrow(
    /IM10: is named like a slice/,
  );
  await expect(refusal({ Rows: 30000 })).rejects.toThrow(/B: .*limits/);
});

test("a slice cut anywhere fails the series by name", async () => {
  await saveSlices(path("cut"), [body(1, 8), body(2, 8)]);
  const bytes = readFileSync(path("cut/slice-00002.dcm"));
  for (let length = 0; length < bytes.length; length++) {
    writeFileSync(path("cut/slice-00002.dcm"), bytes.subarray(0, length));
    await expect(readScan(path("cut")), `${length} bytes`).rejects.toThrow(/slice-00002.dcm/);
  }
});

testWithData("a DICOMDIR stands for its folder, whose CT series are offered", async () => {
  const input = shared("formats/dicom/dicomdir/DICOMDIR");
  await expect(readScan(input)).rejects.toThrow(
    /holds 2 CT series; choose one with --series: 2 \(CT, 4 files\), 5 \(CT, 5 files\)/,
  );
  expect(await info({ input, series: "5" })).toMatchObject({ modality: "CT", slices: 5 });
});

testWithData("tilt and uneven spacing are told", async () => {
  const { tiltDegrees, sliceGapsMm } = await info({ input: shared("formats/dicom/tilt-uneven-ge") });
  expect(tiltDegrees).toBeCloseTo(18.5, 1);
  expect(sliceGapsMm[1] - sliceGapsMm[0]).toBeGreaterThan(1);
});
