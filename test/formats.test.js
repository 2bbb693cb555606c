import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { deflateSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { encode } from "fast-png";
import { expect, test } from "vitest";
import { average } from "../src/evaluation/metrics.ts";
import { convert, info, readScan } from "../src/index.ts";
import { writeScan } from "../src/node/io/write-scan.ts";
import { volumeOf } from "../src/volume/volume.ts";
import { body, destreak, largestDifference, normals, saveSlices, scratch, shared, testWithData } from "./helpers.js";

const path = scratch();
const placement = ({ columnStep, rowStep, positions }) => [columnStep, rowStep, ...positions].flat();
const roundHalfEven = (value) => (Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

function read(name, ...parts) {
  writeFileSync(path(name), Buffer.concat(parts.map((part) => Buffer.from(part))));
  return readScan(path(name));
}

const REFUSED = [
  [/Process(10_12|6_8)/, /retired/],
  [/NoMeta|rtstruct/, /is no image/],
  [/RGB/, /colour/],
  [/nifti2|functional/, /4 dimensions/],
  [/bz2/, /encoding/],
  [/DICOMDIR/, /--series/],
];

testWithData("other people's files read as their own readers read them, or are refused with the cause", async () => {
  const { files } = JSON.parse(readFileSync(shared("formats/expected.json"), "utf8"));
  for (const [name, expected] of Object.entries(files)) {
    const reading = readScan(shared(`formats/${name}`), { anyImage: true });
    const [, cause] = REFUSED.find(([pattern]) => pattern.test(name)) ?? [];
    if (cause) {
      await expect(reading, name).rejects.toThrow(cause);
      continue;
    }
    const volume = await reading;
    expect([volume.slices.length, volume.rows, volume.columns].slice(-expected.shape.length), name).toEqual(
      expected.shape,
    );
    // For this one, the reference holds stored values: its reader missed the intercept in the functional groups.
    const slices = name.includes("CT0012")
      ? volume.slices.map((values) => values.map((hu) => hu + 1024))
      : volume.slices;
    // The radiographs have a fractional slope, whose halves round another way in 32 bits.
    if (expected.lossy_syntax || expected.modality === "CR") {
      expect(Math.abs(average(slices.map((values) => average(values))) - expected.mean), name).toBeLessThan(0.5);
      expect(
        Math.abs(Math.max(...slices.map((values) => values.reduce((a, b) => Math.max(a, b)))) - expected.max),
        name,
      ).toBeLessThan(20);
    } else {
      const hash = createHash("sha256");
      for (const values of slices) hash.update(Int32Array.from(values, roundHalfEven));
      expect(hash.digest("hex"), name).toBe(expected.sha256);
    }
    const origin =
      expected.position ?? expected.affine_ras?.slice(0, 3).map((row, axis) => (axis < 2 ? -row[3] : row[3]));
    if (origin) expect(largestDifference(volume.positions[0], origin), name).toBeLessThan(1e-3);
  }
});

test("a volume passes through every format with each voxel in its place", async () => {
  const side = fc.integer({ min: 1, max: 9 });
  await fc.assert(
    fc.asyncProperty(
      side,
      side,
      side,
      fc.integer({ min: -30, max: 30 }),
      fc.boolean(),
      async (rows, columns, count, degrees, isWhole) => {
        // With fractions in the last slice alone, the others are first taken for 16 bits.
        const values = (k) =>
          normals(rows * columns, k, 900).map((hu) => (Math.round(hu) || 1) + (isWhole || k < count - 1 ? 0 : 0.25));
        const tilt = (degrees * Math.PI) / 180;
        const upright = volumeOf(
          Array.from({ length: count }, (_, k) => ({ rows, columns, spacingMm: 0.7, values: values(k) })),
          2.5,
        );
        const volume = { ...upright, rowStep: [0, 0.9 * Math.cos(tilt), 0.9 * Math.sin(tilt)] };
        let input = path("trip.nii");
        await writeScan(input, volume, "test");
        for (const name of [
          "trip.nrrd",
          "trip.mha",
          "trip.nii.gz",
          ...(isWhole ? ["trip"] : []),
          "trip.tif",
          "trip.npy",
        ]) {
          await convert({ input, output: path(name), force: true });
          input = path(name);
          const result = await readScan(input);
          expect(result.slices, name).toEqual(volume.slices);
          if (!/tif|npy/.test(name)) {
            expect(largestDifference(placement(result), placement(volume)), name).toBeLessThan(1e-5);
          }
        }
      },
    ),
    { numRuns: 12 },
  );
});

const WORDS = Buffer.from(Int16Array.of(1, -2, 3, 400).buffer);
const nrrd = (fields) =>
  `NRRD0005\r\n# a comment\r\ntype: int16\r\ndimension: 3\r\nsizes: 2 1 2\r\nnote:=free: text\r\n${fields}\r\n`;
const mha = (fields, file = "LOCAL") =>
  `NDims = 3\nDimSize = 2 1 2\nElementType = MET_SHORT\n${fields}ElementDataFile = ${file}\n`;

test("NRRD and MetaImage are read in their other forms", async () => {
  const ras = await read(
    "ras.nrrd",
    nrrd(
      'encoding: raw\r\nendian: big\r\nspace: RAS\r\nspace directions: (0, 0.1, 0) (0.2,0,0) (0,0,0.3)\r\nspace origin: (1,2,3)\r\nspace units: "cm" "cm" "cm"\r\n',
    ),
    Buffer.from(WORDS).swap16(),
  );
  expect(largestDifference(placement(ras), [0, -1, 0, -2, 0, 0, -10, -20, 30, -10, -20, 33])).toBeLessThan(1e-9);
  writeFileSync(path("voxels.zraw"), deflateSync(WORDS));
  const detached = await read(
    "detached.mhd",
    mha("CompressedData = True\nElementSpacing = 2 3 4\nPosition = 5 6 7\n", "voxels.zraw"),
  );
  expect(placement(detached)).toEqual([2, 0, 0, 0, 3, 0, 5, 6, 7, 5, 6, 11]);
  const text = await read("text.nrrd", nrrd("encoding: ascii\r\n"), "1 -2\n3 4e2\n");
  for (const { slices } of [ras, detached, text]) {
    expect(slices.flatMap((values) => [...values])).toEqual([1, -2, 3, 400]);
  }
  await expect(convert({ input: path("detached.mhd"), output: path("voxels.zraw/"), force: true })).rejects.toThrow(
    /voxels.zraw/,
  );
  expect(readFileSync(path("voxels.zraw"))).toEqual(deflateSync(WORDS));
});

test("a detached header cannot reach outside its folder", async () => {
  mkdirSync(path("inner"));
  writeFileSync(path("outer.raw"), WORDS);
  symlinkSync(path("outer.raw"), path("inner/link.raw"));
  for (const file of ["../outer.raw", path("outer.raw"), "link.raw"]) {
    await expect(read("inner/a.mhd", mha("", file))).rejects.toThrow(/outside its own folder/);
    await expect(read("inner/a.nhdr", nrrd(`encoding: raw\r\ndata file: ${file}`))).rejects.toThrow(
      /outside its own folder/,
    );
  }
});

test("a folder of 16-bit PNG is stacked by number, and takes its spacing and offset from options", async () => {
  mkdirSync(path("png"));
  for (const number of [10, 9])
    writeFileSync(
      path("png", `${number}.png`),
      encode({ width: 2, height: 1, depth: 16, channels: 1, data: Uint16Array.of(32768, 32768 + number) }),
    );
  const { stdout, stderr } = await destreak(
    "info",
    path("png"),
    "--offset",
    -32768,
    "--spacing",
    "0.5,0.6,2",
    "--json",
  );
  expect([JSON.parse(stdout), stderr]).toMatchObject([{ slices: 2, spacingMm: [0.5, 0.6, 2], min: 0, max: 10 }, ""]);
  expect((await readScan(path("png"))).slices.map((values) => values[1])).toEqual([32777, 32778]);
  expect((await destreak("convert", path("png"), "-o", path("png.nii"))).stderr).toMatch(/1 mm is assumed/);
  await expect(info({ input: path("png.nii"), spacing: [2] })).rejects.toThrow(/spacing of its own/);
});

test("bad files are refused with their name and cause", async () => {
  const [good, tiff] = [
    readFileSync(await saveSlices(path("good.nii"), [body(1)])),
    readFileSync(await saveSlices(path("good.tif"), [body(1)])),
  ];
  const huge = Buffer.from(good);
  huge.writeInt16LE(30000, 42);
  const zipped = gzipSync(good);
  const cases = {
    "text.nii": ["not an image", /not a NIfTI/],
    "cut.nii": [good.subarray(0, 1000), /cut short/],
    "cut.nii.gz": [zipped.subarray(0, 200), /cut short/],
    "checksum.nii.gz": [Buffer.from(zipped).fill(0, zipped.length - 8, zipped.length - 4), /corrupt/],
    "huge.nii": [huge, /limits/],
    "bomb.nii.gz": [gzipSync(Buffer.concat([good, Buffer.alloc(2e7)])), /inflates past/],
    "bomb.nrrd": [
      Buffer.concat([Buffer.from(nrrd("encoding: gzip\r\n")), gzipSync(Buffer.alloc(2e7))]),
      /inflates past/,
    ],
    "huge.mha": [mha("").replace("2 1 2", "9 9 99999"), /limits/],
    "nan.nrrd": [`${nrrd("encoding: text\r\n")}1 2 x 4`, /NaN/],
    "cut.tif": [tiff.subarray(0, 2000), /cut short/],
    "screenshot.png": [encode({ width: 1, height: 1, channels: 1, data: Uint8Array.of(1) }), /not 16-bit/],
    "notes.txt": ["notes", /is no image/],
  };
  for (const [name, [bytes, cause]] of Object.entries(cases)) {
    await expect(read(name, bytes)).rejects.toThrow(new RegExp(`${name}: .*${cause.source}`));
    await expect(convert({ input: path(name), output: path("never") })).rejects.toThrow(name);
  }
  expect(existsSync(path("never"))).toBe(false);
});

testWithData("uneven slices are refused by formats that would move them", async () => {
  const input = shared("formats/dicom/tilt-uneven-ge");
  for (const name of ["uneven.nii", "uneven.nrrd", "uneven.mha"]) {
    await expect(convert({ input, output: path(name) })).rejects.toThrow(/unevenly spaced/);
  }
});
