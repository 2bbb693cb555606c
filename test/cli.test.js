import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { beforeAll, expect, test } from "vitest";
import { fbp, metal, readScan, toHounsfield } from "../dist/index.js";
import { writeScan } from "../src/node/io/write-scan.ts";
import { jawPhantom } from "../src/simulation/jaw-phantom.ts";
import { cut } from "../src/volume/image.ts";
import { body, destreak, largestDifference, saveSlices, scratch, shared, start, testWithData } from "./helpers.js";

const path = scratch();
const slicesOf = async (...names) => (await readScan(path(...names))).slices;
const streaked = path("case", "artifact.nii.gz");

async function succeeds(...args) {
  const { status, stdout, stderr } = await destreak(...args);
  expect(status, stderr).toBe(0);
  return stdout;
}

async function psnr(result, folder, ...more) {
  return JSON.parse(await succeeds("evaluate", result, "--truth", path(folder, "truth.nii.gz"), "--json", ...more))
    .psnrDb;
}

beforeAll(async () => {
  // Neither square nor even, so that nothing can rely on either.
  const slices = [1, 2].map((seed) => ({ ...cut(body(seed, 200, 1), 20, 0, 157, 200, -1000), spacingMm: 1 }));
  await saveSlices(path("clean.nii.gz"), slices);
  await succeeds("simulate", "metal", path("clean.nii.gz"), "-o", path("case"));
});

test("simulate writes the same files for the same seed, on any number of cores", async () => {
  await succeeds("simulate", "metal", path("clean.nii.gz"), "-o", path("again"), "--seed", 0, "--threads", 1);
  const names = readdirSync(path("case"));
  expect(names).toEqual(["artifact.nii.gz", "geometry.json", "mask.nii.gz", "projections.npy", "truth.nii.gz"]);
  for (const name of names) {
    expect(readFileSync(path("again", name)).equals(readFileSync(path("case", name))), name).toBe(true);
  }
  await succeeds("simulate", "metal", path("clean.nii.gz"), "-o", path("again"), "--protocol", "wide", "--force");
  const { image } = JSON.parse(readFileSync(path("again", "geometry.json"), "utf8"));
  expect((await slicesOf("again", "truth.nii.gz"))[1]).toHaveLength(image.size ** 2);
});

test("simulate's projections, [view, row, bin], reconstruct to its artifact", async () => {
  const geometry = JSON.parse(readFileSync(path("case", "geometry.json"), "utf8"));
  const { bins } = geometry.detector;
  const file = readFileSync(path("case", "projections.npy"));
  expect(file.toString("latin1", 0, 128)).toContain(`'shape': (720, 2, ${bins})`);
  const values = new Float32Array(new Uint8Array(file.subarray(10 + file.readUInt16LE(8))).buffer);
  const [image] = await fbp(geometry, [values.filter((_, i) => Math.floor(i / bins) % 2 === 1)]);
  const square = { rows: 200, columns: 200, values: toHounsfield(image, geometry.waterAttenuation) };
  expect(
    largestDifference(cut(square, 21, 0, 157, 200, 0).values, (await slicesOf("case", "artifact.nii.gz"))[1]),
  ).toBeLessThan(0.01);
});

test("metal improves a scan, and writes the mask and what it removed", async () => {
  const said = await succeeds(
    "metal",
    streaked,
    "-o",
    path("out.nii.gz"),
    "--save-mask",
    path("mask.nii"),
    "--difference",
    path("removed.nii"),
  );
  expect(said).toMatch(/changed 2 of 2 slices, by [\d.]+ HU RMS/);
  const mask = ["--mask", path("case", "mask.nii.gz")];
  expect(await psnr(path("out.nii.gz"), "case", ...mask)).toBeGreaterThan((await psnr(streaked, "case", ...mask)) + 5);
  const [before, after, removed, found] = await Promise.all(
    ["case/artifact.nii.gz", "out.nii.gz", "removed.nii", "mask.nii"].map((name) => slicesOf(name)),
  );
  expect(
    largestDifference(
      removed[0],
      before[0].map((hu, i) => hu - after[0][i]),
    ),
  ).toBe(0);
  expect(found[0].includes(1) && removed[0].every((hu, i) => hu === 0 || !found[0][i])).toBe(true);
  expect(await succeeds("evaluate", streaked, "--truth", path("case", "truth.nii.gz"), ...mask)).toMatch(
    /window -1000..1604 HU, range 2604, error masked on the metal/,
  );
});

test("--mask decides what is metal", async () => {
  const volume = await readScan(path("case", "mask.nii.gz"));
  volume.slices[0].fill(0);
  await writeScan(path("second.nii"), volume, "test");
  expect(
    await succeeds("metal", streaked, "-o", path("masked.nii"), "--mask", path("second.nii"), "--method", "li"),
  ).toMatch(/changed 1 of 2/);
  // The same mask as a converter might store it, with its rows and its slices the other way round.
  const upsideDown = (values) => values.map((_, i) => values[(156 - Math.floor(i / 200)) * 200 + (i % 200)]);
  const positions = volume.positions.map(([x, y, z]) => [x, y + 156, z]).reverse();
  const turned = {
    rowStep: [0, -1, 0],
    sliceStep: [0, 0, -1],
    positions,
    slices: volume.slices.map(upsideDown).reverse(),
  };
  await writeScan(path("turned.nii.gz"), { ...volume, ...turned }, "test");
  await metal({ input: streaked, output: path("same.nii"), mask: path("turned.nii.gz"), method: "li" });
  expect(readFileSync(path("same.nii")).equals(readFileSync(path("masked.nii")))).toBe(true);
  await writeScan(path("flipped.nii"), { ...volume, rowStep: [0, -1, 0] }, "test");
  await expect(metal({ input: streaked, output: path("never.nii"), mask: path("flipped.nii") })).rejects.toThrow(
    /rows run another way/,
  );
});

test("sparse improves a scan from 60 views", async () => {
  await saveSlices(path("jaw.nii"), [jawPhantom()]);
  await succeeds("simulate", "sparse", path("jaw.nii"), "-o", path("few"), "--views", 60);
  await succeeds(
    "sparse",
    path("few", "artifact.nii.gz"),
    "-o",
    path("dense.nii.gz"),
    "--method",
    "r2net",
    "--device",
    "cpu",
  );
  expect(await psnr(path("dense.nii.gz"), "few")).toBeGreaterThan(
    (await psnr(path("few", "artifact.nii.gz"), "few")) + 5,
  );
});

test("the demo cleans both phantoms, and ONNX Runtime leaves no telemetry behind", async () => {
  mkdirSync(path("home"));
  const { status, stdout } = await start(["demo", "-o", path("demo")], { HOME: path("home") }).done;
  expect(status).toBe(0);
  const [metalBefore, metalAfter, sparseBefore, sparseAfter] = [...stdout.matchAll(/PSNR ([\d.]+)/g)].map((match) =>
    Number(match[1]),
  );
  expect(Math.min(metalAfter - metalBefore, sparseAfter - sparseBefore)).toBeGreaterThan(5);
  for (const name of ["metal.png", "sparse.png"]) {
    expect(readFileSync(path("demo", name)).toString("latin1", 1, 4)).toBe("PNG");
  }
  expect(readdirSync(path("home"))).toEqual([]);
});

testWithData("a real series comes back as a derived series, with its rods as they were", async () => {
  const source = shared("ct/dicom/spine-rods");
  expect(await succeeds("metal", source, "-o", path("rods"), "--method", "beta-cyclegan")).toMatch(/changed 12 of 12/);
  const [before, after] = [(await readScan(source)).slices, await slicesOf("rods")];
  expect(before.every((values, k) => values.every((hu, i) => hu < 2976 || after[k][i] === hu))).toBe(true);
});

test("a wrong call exits with 2 and a failed job with 1, each with one line and no output", async () => {
  writeFileSync(path("notes.nii"), "not a scan");
  const out = ["-o", path("never.nii.gz")];
  const cases = [
    [2, /--output/, ["metal", streaked]],
    [2, /no method "magic"/, ["metal", streaked, ...out, "--method", "magic"]],
    [2, /cannot write .jpg/, ["metal", streaked, "-o", path("never.jpg")]],
    [2, /views must be/, ["simulate", "sparse", streaked, ...out, "--views", 0]],
    [2, /within the output/, ["metal", streaked, ...out, "--difference", path("never.nii.gz")]],
    [1, /missing.nii: no such file/, ["metal", path("missing.nii"), ...out]],
    [1, /notes.nii: is not a NIfTI/, ["sparse", path("notes.nii"), ...out]],
    [1, /r2net.onnx: is a model for r2net/, ["metal", streaked, ...out, "--model", "models/r2net.onnx"]],
    [1, /device "abacus"/, ["sparse", streaked, ...out, "--device", "abacus"]],
  ];
  for (const [status, cause, args] of cases) {
    const result = await destreak(...args);
    expect(result).toMatchObject({ status, stdout: "", stderr: expect.stringMatching(cause) });
    expect(result.stderr.trim()).not.toContain("\n");
  }
  expect(readdirSync(path()).filter((name) => /never|partial/.test(name))).toEqual([]);
});

test("nothing is overwritten unasked, and neither an input nor a stranger's folder ever", async () => {
  const input = await saveSlices(path("series"), [body(1)]);
  const run = (output, force) => metal({ input, output, force, method: "li" });
  await run(path("first"));
  await expect(run(path("first"))).rejects.toThrow(/--force/);
  await run(path("first"), true);
  symlinkSync(input, path("link"));
  for (const output of [input, path("link"), path("link", "inside"), path()]) {
    await expect(run(output, true)).rejects.toThrow(/the input/);
  }
  writeFileSync(path("first", "thesis.txt"), "mine");
  await expect(run(path("first"), true)).rejects.toThrow(/not replaced/);
  expect(existsSync(path("first", "thesis.txt"))).toBe(true);
});

test.each(["SIGINT", "SIGKILL"])("a command ended by %s leaves the old output as it was", async (signal) => {
  const long = await saveSlices(path(`long-${signal}.nii`), Array(200).fill(body(1, 128)));
  mkdirSync(path(signal));
  writeFileSync(path(signal, "out.nii"), "old");
  const { child, done } = start(["sparse", long, "-o", path(signal, "out.nii"), "--views", 60, "--force"]);
  while (readdirSync(path(signal)).length === 1 && child.exitCode === null) await setTimeout(5);
  child.kill(signal);
  await done;
  expect(readFileSync(path(signal, "out.nii"), "utf8")).toBe("old");
  // Only a kill can leave its hidden draft behind.
  expect(readdirSync(path(signal)).filter((name) => signal === "SIGINT" || !name.startsWith("."))).toEqual(["out.nii"]);
});

test("a job that is stopped writes nothing", async () => {
  const controller = new AbortController();
  const job = metal({
    input: streaked,
    output: path("stopped"),
    signal: controller.signal,
    onProgress: ({ done }) => done && controller.abort(),
  });
  await expect(job).rejects.toMatchObject({ name: "AbortError" });
  expect(existsSync(path("stopped"))).toBe(false);
});
