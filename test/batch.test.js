import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { zipSync } from "fflate";
import { afterAll, beforeAll, expect, test } from "vitest";
import { batch, metal, readScan, worker } from "../dist/index.js";
import { sha256, signatureOf } from "../src/node/batch/job.ts";
import { filesUnder } from "../src/node/io/files.ts";
import { paperMetalCase } from "../src/simulation/paper-protocol.ts";
import { Random } from "../src/volume/random.ts";
import {
  body,
  describeWith,
  destreak,
  freePort,
  installed,
  saveSlices,
  scratch,
  start,
  startServer,
  until,
} from "./helpers.js";

const path = scratch();
const streaked = (seed, size = 64) => paperMetalCase(body(seed, size), new Random(seed)).artifact;
const li = (output, options) =>
  batch({ kind: "metal", method: "li", input: path("cohort"), output: path(output), ...options });
const statuses = ({ scans }) => Object.fromEntries(scans.map(({ scan, status }) => [scan, status]));
const every = (status) => Object.fromEntries(NAMES.map((name) => [name, status]));
const NAMES = ["=cmd().nii.gz", "a/ct", "b/series-1", "b/t.nrrd", "cd", "packed"];

beforeAll(async () => {
  const at = (...names) => path("cohort", ...names);
  await saveSlices(at("=cmd().nii.gz"), [streaked(1)]);
  await saveSlices(at("a", "ct"), [body(1), streaked(2)]);
  await saveSlices(at("b"), [streaked(3)]);
  await saveSlices(at("b", "t.nrrd"), [body(4)]);
  writeFileSync(at("a", "notes.txt"), "stray");
  symlinkSync(at(), at("a", "loop"));
  // One series in two folders, as on a CD, and one in a zip.
  await saveSlices(at("cd", "1"), [body(5), body(6), streaked(7)]);
  mkdirSync(at("cd", "2"));
  renameSync(at("cd", "1", "slice-00003.dcm"), at("cd", "2", "IM3"));
  writeFileSync(at("packed.zip"), zipSync({ "x/1": readFileSync(at("b", "slice-00001.dcm")) }));
});

test("every scan is written under its name and in its format, as metal writes it", async () => {
  const seen = [];
  const result = await li("out", { onProgress: (progress) => seen.push(progress) });
  expect(statuses(result)).toEqual(every("cleaned"));
  expect(seen.at(-1)).toEqual({ done: 9, total: 9, scansDone: 6, scans: 6, secondsLeft: 0 });
  for (const name of ["=cmd().nii.gz", "a/ct", "cd"]) {
    const output = path(name.endsWith("gz") ? "alone.nii.gz" : "alone");
    await metal({ method: "li", input: path("cohort", name), output, force: true });
    expect(await readScan(path("out", name))).toEqual(await readScan(output));
  }
  const lines = readFileSync(result.table, "utf8").trim().split("\n");
  expect(lines).toHaveLength(7);
  expect(lines[1]).toMatch(/^'=cmd\(\).nii.gz,cleaned,1,1,[\d.]+,/);
});

test("run again, it skips what is finished with the same input, model and options", async () => {
  cpSync(path("cohort"), path("again"), { recursive: true, filter: (name) => !name.endsWith("loop") });
  const run = async (options) => statuses(await li("again-out", { input: path("again"), ...options }));
  await run();
  const before = readFileSync(path("again-out/a/ct/slice-00001.dcm"));
  await saveSlices(path("again", "b", "t.nrrd"), [body(5)]);
  rmSync(path("again-out/cd/slice-00002.dcm"));
  expect(await run()).toEqual({ ...every("skipped"), "b/t.nrrd": "cleaned", cd: "cleaned" });
  expect(readFileSync(path("again-out/a/ct/slice-00001.dcm")).equals(before)).toBe(true);
  expect(await run({ method: "nmar" })).toEqual(every("cleaned"));
});

test("--threshold and --scale reach each scan and its receipt, and their defaults keep a receipt valid", async () => {
  await saveSlices(path("bone", "scan.nii"), [body(1)]);
  const run = async (options) => (await li("bone-out", { input: path("bone"), ...options })).scans[0];
  expect(await run()).toMatchObject({ status: "cleaned", changedSlices: 0 });
  expect(readFileSync(path("bone-out", "batch.csv"), "utf8")).toMatch(/No metal was found: the highest value is 900/);
  expect(await run({ scale: "auto" })).toMatchObject({ status: "skipped" });
  expect(await run({ threshold: 800 })).toMatchObject({ status: "cleaned", changedSlices: 1 });
  expect(await run({ scale: [-1000, -600] })).toMatchObject({ status: "cleaned", calibrated: true, changedSlices: 1 });
  await expect(run({ kind: "sparse", method: undefined, threshold: 800 })).rejects.toThrow(/only to metal/);

  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  expect(await signatureOf({ kind: "metal", method: "li" })).toBe(sha256(`["${version}","metal","li",null]`));
});

test("a bad scan is listed with its cause and stops nothing else", async () => {
  cpSync(path("cohort", "a", "ct"), path("mixed", "good"), { recursive: true });
  cpSync(path("cohort", "a", "ct"), path("mixed", "cut"), { recursive: true });
  truncateSync(path("mixed", "cut", "slice-00002.dcm"), 2000);
  writeFileSync(path("mixed", "notes.nii"), "notes");
  const { status, stdout, stderr } = await destreak(
    "batch",
    "metal",
    path("mixed"),
    "-o",
    path("mixed-out"),
    "--method",
    "li",
  );
  expect([status, stdout]).toEqual([1, `${path("mixed-out", "batch.csv")}: 1 cleaned, 0 skipped, 2 failed\n`]);
  expect(stderr).toMatch(/cut\/slice-00002.dcm: is cut short[\s\S]*notes.nii: is not a NIfTI file/);
  expect(readdirSync(path("mixed-out"))).toEqual([".destreak", "batch.csv", "good"]);
});

test("shards cover each scan once, and nothing that is not a batch's is written over", async () => {
  const shards = await Promise.all([1, 2, 3, 4].map((k) => li("sharded", { shard: `${k}/4` })));
  expect(shards.flatMap(({ scans }) => scans.map(({ scan }) => scan)).sort()).toEqual(NAMES);
  expect(existsSync(path("sharded", "batch-3-of-4.csv"))).toBe(true);
  await expect(li("never", { shard: "0/4" })).rejects.toThrow(/counts from 1/);
  await expect(li("cohort/out")).rejects.toThrow(/within the input/);

  await li("own", { shard: "2/6" });
  writeFileSync(path("own", "=cmd().nii.gz"), "mine");
  expect((await li("own", { shard: "1/6" })).scans[0]).toMatchObject({
    status: "failed",
    cause: expect.stringMatching(/exists/),
  });
  expect(readFileSync(path("own", "=cmd().nii.gz"), "utf8")).toBe("mine");
  rmSync(path("own", ".destreak"), { recursive: true });
  await expect(li("own")).rejects.toThrow(/no batch to resume/);
});

const redis = installed("valkey-server", "redis-server");

describeWith(redis, "the queue, on Valkey or Redis", () => {
  let [port, queue, stopServer] = [];
  const workers = [];
  const startRedis = async () => {
    const args = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", path(), "--requirepass", "s3cret"];
    stopServer = await startServer(redis, args, /Ready to accept/);
  };
  const startWorker = () => {
    workers.push(start(["worker", "--queue", queue, "--root", path(), "--threads", 1]));
    return workers.at(-1);
  };
  beforeAll(async () => {
    port = await freePort();
    queue = `redis://:s3cret@127.0.0.1:${port}`;
    await startRedis();
    for (const name of ["p", "q", "r", "s", "t", "u"])
      await saveSlices(path("long", name), Array(16).fill(streaked(name.charCodeAt(0), 128)));
  });
  afterAll(async () => {
    for (const { child } of workers) child.kill("SIGKILL");
    await stopServer();
  });

  test("with a worker killed mid-scan and the server restarted, each scan ends with one whole output", async () => {
    const running = start(["batch", "metal", path("long"), "-o", path("queued"), "--method", "nmar", "--queue", queue]);
    const isMidScan = (name) => {
      try {
        return readdirSync(path(name, ".destreak"), { recursive: true }).some((file) =>
          file.endsWith("slice-00002.dcm"),
        );
      } catch {
        return false;
      }
    };
    const first = startWorker();
    await until(() => isMidScan("queued"));
    first.child.kill("SIGKILL");
    const second = startWorker();
    await until(() => readdirSync(path("queued")).length > 2);
    await stopServer();
    await startRedis();
    const { status, stdout, stderr } = await running.done;
    expect([status, stdout], stderr).toEqual([0, expect.stringMatching(/ 0 failed/)]);
    second.child.kill("SIGTERM");
    const stopped = await second.done;
    expect([stopped.status, stderr + stopped.stderr]).toEqual([0, expect.not.stringContaining("s3cret")]);

    await li("local", { input: path("long"), method: "nmar" });
    expect(await filesUnder(path("queued"))).toEqual(await filesUnder(path("local")));
    for (const name of readdirSync(path("long")))
      expect(await readScan(path("queued", name))).toEqual(await readScan(path("local", name)));
    expect(readdirSync(path("queued", ".destreak")).filter((name) => !name.endsWith(".json"))).toEqual([]);
  });

  test("a dead worker's scan goes to another while the server stays up", async () => {
    const running = li("taken-over", { input: path("long"), method: "nmar", shard: "1/6", queue });
    const first = startWorker();
    await until(
      () =>
        existsSync(path("taken-over", ".destreak")) &&
        readdirSync(path("taken-over", ".destreak")).some((name) => /^\w+$/.test(name)),
    );
    first.child.kill("SIGKILL");
    const second = startWorker();
    expect(statuses(await running)).toEqual({ p: expect.stringMatching(/cleaned|skipped/) });
    second.child.kill("SIGTERM");
    await second.done;
  });

  test("a worker reads and writes only under its roots, also through links", async () => {
    await saveSlices(path("root", "in", "inside.nii"), [body(1)]);
    symlinkSync(path("cohort", "=cmd().nii.gz"), path("root", "in", "linked.nii.gz"));
    const controller = new AbortController();
    const working = worker({ queue, roots: [path("root")], signal: controller.signal });
    const run = (output) => li(output, { input: path("root", "in"), queue });
    const { scans } = await run("root/out");
    expect(scans).toMatchObject([
      { status: "cleaned" },
      { status: "failed", cause: expect.stringMatching(/outside the worker's roots/) },
    ]);
    expect(Object.values(statuses(await run("root-beside")))).toEqual(["failed", "failed"]);
    expect(await filesUnder(path("root-beside"))).toEqual(["batch.csv"]);
    controller.abort();
    await working;
  });

  test("a wrong password is an error that does not show it", async () => {
    const error = await li("never", { queue: queue.replace("s3cret", "wr0ng") }).catch((error) => error);
    expect(error.message).toBe(`the queue at 127.0.0.1:${port} cannot be used (WRONGPASS)`);
  });
});
