import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { writeArrayBuffer } from "geotiff";
import h5wasm from "h5wasm/node";
import { beforeAll, expect, test } from "vitest";
import { evaluate, readScan, reconstruct, simulate } from "../dist/index.js";
import { rmsDifference, scoreSlice } from "../src/evaluation/metrics.ts";
import { npyHeader } from "../src/formats/npy.ts";
import { paperMetalCase, viewSubset } from "../src/simulation/paper-protocol.ts";
import { pickViews } from "../src/tomography/fbp.ts";
import { anglesDegrees } from "../src/tomography/geometry.ts";
import { Random } from "../src/volume/random.ts";
import { body, destreak, largestDifference, saveSlices, scratch, shared, testWithData } from "./helpers.js";
import { viewsOfBalls } from "./rays.js";

const path = scratch();
const [VIEWS, ROWS, BINS] = [90, 2, 80];
const geometry = {
  beam: "parallel",
  detector: { bins: BINS, spacing: 1, center: 36.7 },
  angles: { start: 0, step: 2, count: VIEWS },
  image: { size: 56, spacing: 1 },
  waterAttenuation: 0.02,
};
const rowsOf = [15, 22].map((radius) =>
  viewsOfBalls(geometry, anglesDegrees(geometry), [{ x: 6, y: 3, radius, attenuation: 0.02 }]),
);
const integrals = Float32Array.from(rowsOf[0].flatMap((view, v) => [...view, ...rowsOf[1][v]]));
const dark = new Uint16Array(ROWS * BINS).map((_, i) => 100 + (i % 7));
const flat = dark.map((level, i) => level + 40000 + 900 * (i % 11));
const counts = Uint16Array.from(integrals, (p, i) =>
  Math.round(dark[i % dark.length] + (flat[i % dark.length] - dark[i % dark.length]) * Math.exp(-p)),
);

function saveNpy(name, shape, values, edit = (header) => header) {
  const header = edit(Buffer.from(npyHeader(shape)).toString("latin1"));
  writeFileSync(path(name), Buffer.concat([Buffer.from(header, "latin1"), Buffer.from(values.buffer)]));
  return path(name);
}

async function run(input, options) {
  await reconstruct({ input, geometry: path("geometry.json"), output: path("out.nii"), force: true, ...options });
  return Float32Array.from((await readScan(path("out.nii"))).slices.flatMap((values) => [...values]));
}

let expected;
let frames;
beforeAll(async () => {
  writeFileSync(path("geometry.json"), `\ufeff${JSON.stringify(geometry, null, 2).replaceAll("\n", "\r\n")}`);
  expected = await run(saveNpy("integrals.npy", [VIEWS, ROWS, BINS], integrals));
  frames = {
    flat: saveNpy("flat.npy", [ROWS, BINS], Float32Array.from(flat)),
    dark: saveNpy("dark.npy", [1, ROWS, BINS], Float32Array.from(dark)),
  };
});

test("each row becomes a slice, in HU", () => {
  const at = (slice, x, y) => expected[(slice * 56 + 28 + y) * 56 + 28 + x];
  expect(largestDifference([at(0, 6, 3), at(1, 24, 3)], [0, 0])).toBeLessThan(15);
  expect(at(0, 24, 3)).toBeLessThan(-900);
});

test("an array reads the same in Fortran order and as big-endian doubles", async () => {
  const fortran = integrals.map(
    (_, i) => integrals[((i % VIEWS) * ROWS + (Math.floor(i / VIEWS) % ROWS)) * BINS + Math.floor(i / (VIEWS * ROWS))],
  );
  expect(
    await run(saveNpy("fortran.npy", [VIEWS, ROWS, BINS], fortran, (header) => header.replace("False", "True "))),
  ).toEqual(expected);
  const doubles = Float64Array.from(integrals);
  Buffer.from(doubles.buffer).swap64();
  expect(
    await run(saveNpy("doubles.npy", [VIEWS, ROWS, BINS], doubles, (header) => header.replace("<f4", ">f8"))),
  ).toEqual(expected);
});

test("counts give the same image from .npy, from TIFF files and from Data Exchange", async () => {
  const fromNpy = await run(
    saveNpy("counts.npy", [VIEWS, ROWS, BINS], counts, (header) => header.replace("<f4", "<u2")),
    frames,
  );
  expect(rmsDifference(fromNpy, expected)).toBeLessThan(0.5);

  mkdirSync(path("tiffs"));
  for (let view = 0; view < VIEWS; view++) {
    const page = writeArrayBuffer(counts.slice(view * flat.length, (view + 1) * flat.length), {
      width: BINS,
      height: ROWS,
    });
    writeFileSync(path("tiffs", `view${view}.tif`), Buffer.from(page));
  }
  expect(await run(path("tiffs"), frames)).toEqual(fromNpy);

  await h5wasm.ready;
  const file = new h5wasm.File(path("scan.h5"), "w");
  const exchange = file.create_group("exchange");
  for (const [name, data] of Object.entries({ data: counts, data_white: flat, data_dark: dark })) {
    exchange.create_dataset({
      name,
      data,
      shape: [data.length / flat.length, ROWS, BINS],
      chunks: [1, ROWS, BINS],
      compression: "gzip",
    });
  }
  file.close();
  expect(await run(path("scan.h5"))).toEqual(fromNpy);
  await expect(run(path("counts.npy"))).rejects.toThrow(/counts.npy: .*for counts, give --flat/);
  await expect(run(path("counts.npy"), { flat: frames.dark, dark: frames.flat })).rejects.toThrow(/swapped/);
});

test("dead pixels and zero counts give no NaN, and hardly a mark", async () => {
  const broken = Float32Array.from(counts, (count, i) =>
    i % BINS === 30 || i % 997 === 0 ? 0 : i === 5000 ? Number.NaN : count,
  );
  const deadFlat = saveNpy(
    "dead-flat.npy",
    [ROWS, BINS],
    Float32Array.from(flat, (count, i) => (i % BINS === 41 || i === 0 ? 0 : count)),
  );
  expect(
    rmsDifference(
      await run(saveNpy("broken.npy", [VIEWS, ROWS, BINS], broken), { ...frames, flat: deadFlat }),
      expected,
    ),
  ).toBeLessThan(5);
  const starved = await run(saveNpy("starved.npy", [VIEWS, ROWS, BINS], new Float32Array(counts.length)), frames);
  expect(starved.every(Number.isFinite)).toBe(true);
});

test("a parallel scan's axis is found", async () => {
  writeFileSync(path("unknown.json"), JSON.stringify({ ...geometry, detector: { bins: BINS, spacing: 1 } }));
  const { center } = await reconstruct({
    input: path("integrals.npy"),
    geometry: path("unknown.json"),
    output: path("found.nii"),
    findCenter: true,
  });
  expect(center).toBeCloseTo(36.7, 1);
});

test("a geometry that does not fit the array names both shapes", async () => {
  const { status, stderr } = await destreak(
    "reconstruct",
    saveNpy("turned.npy", [ROWS, VIEWS, BINS], integrals),
    "--geometry",
    path("geometry.json"),
    "-o",
    path("never.nii"),
  );
  expect(status).toBe(1);
  expect(stderr).toMatch(/turned.npy: has shape \[2, 90, 80\], but the geometry calls for \[90, 90, 80\]/);
  expect(existsSync(path("never.nii"))).toBe(false);
});

async function simulated(name, slices, options) {
  await simulate({ input: await saveSlices(path(`${name}.nii`), slices), output: path(name), ...options });
  const mask = options.kind === "metal" ? path(name, "mask.nii.gz") : undefined;
  return async (more) => {
    const output = path(`${name}-out.nii`);
    await reconstruct({
      input: path(name, "projections.npy"),
      geometry: path(name, "geometry.json"),
      output,
      force: true,
      ...more,
    });
    const against = async (truth) => evaluate({ result: output, truth: path(name, truth), mask });
    return { psnrDb: (await against("truth.nii.gz")).psnrDb, offArtifactHu: (await against("artifact.nii.gz")).rmseHu };
  };
}

test.each([undefined, "cone"])("--metal gains from the true projections (beam: %s)", async (beam) => {
  const score = await simulated(`metal-${beam}`, Array(beam ? 6 : 1).fill(body(3, 96, 2)), { kind: "metal", beam });
  const [plain, li, nmar, guided] = [
    await score(),
    await score({ metal: "li" }),
    await score({ metal: "nmar" }),
    await score({ metal: true }),
  ];
  expect(plain.offArtifactHu).toBeLessThan(0.01);
  expect(li.psnrDb).toBeGreaterThan(plain.psnrDb + 2);
  expect(Math.min(nmar.psnrDb, guided.psnrDb)).toBeGreaterThan(li.psnrDb + 1);
});

test.each([undefined, "cone"])("--sparse gains over FBP (beam: %s)", async (beam) => {
  const score = await simulated(`sparse-${beam}`, Array(beam ? 3 : 1).fill(body(3, 192, 1.5)), {
    kind: "sparse",
    views: 36,
    beam,
  });
  const plain = await score();
  expect(plain.offArtifactHu).toBeLessThan(0.01);
  expect((await score({ sparse: true, metal: true })).psnrDb).toBeGreaterThan(plain.psnrDb + 3);
});

testWithData("the measured tooth's axis is found at 296.2, and a scan of 90° is refused", async () => {
  const file = (name) => shared(`ct/projections/${name}`);
  const tooth = JSON.parse(readFileSync(file("tooth.json"), "utf8"));
  writeFileSync(path("tooth.json"), JSON.stringify({ ...tooth, detector: { bins: 640, spacing: 1 } }));
  const options = {
    input: file("tooth-counts.npy"),
    flat: file("tooth-flat.npy"),
    dark: file("tooth-dark.npy"),
    geometry: path("tooth.json"),
  };
  const result = await reconstruct({ ...options, output: path("tooth.nii"), findCenter: true });
  expect(result).toMatchObject({ slices: 2, unit: "per mm" });
  expect(Math.abs(result.center - 296.2)).toBeLessThan(0.5);
  await expect(reconstruct({ ...options, output: path("tooth") })).rejects.toThrow(/DICOM needs HU/);
  await expect(
    reconstruct({ input: file("htc-90deg.npy"), geometry: file("htc-90deg.json"), output: path("htc.nii") }),
  ).rejects.toThrow(/cover 90.0°.*180°/);
});

test("--metal and --sparse together beat each alone", async () => {
  const clean = body(3, 192, 1.5);
  const { geometry: dense, projections, truth, mask } = paperMetalCase(clean, new Random(2));
  const { geometry: few, kept } = viewSubset(dense, 60);
  writeFileSync(path("both.json"), JSON.stringify(few));
  const input = saveNpy("both.npy", [60, few.detector.bins], pickViews(projections, few.detector.bins, kept));
  const score = async (options) => {
    await reconstruct({ input, geometry: path("both.json"), output: path("both.nii"), force: true, ...options });
    const [values] = (await readScan(path("both.nii"))).slices;
    const implant = values.filter((_, i) => mask[i]);
    expect(implant.filter((hu) => hu > 2000).length).toBeGreaterThan(0.8 * implant.length);
    return scoreSlice("metal", { ...truth, values }, truth, mask).psnrDb;
  };
  const alone = Math.max(await score({ metal: true }), await score({ sparse: true }));
  expect(await score({ metal: true, sparse: true })).toBeGreaterThan(alone + 2);
});
