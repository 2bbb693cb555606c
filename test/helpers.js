import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, describe, test } from "vitest";
import { writeScan } from "../src/node/io/write-scan.ts";
import { paint } from "../src/simulation/shapes.ts";
import { Random } from "../src/volume/random.ts";
import { volumeOf } from "../src/volume/volume.ts";

export const shared = (path) => resolve(process.env.DESTREAK_DATA, path);

export function testWithData(name, body) {
  if (process.env.DESTREAK_DATA) test(name, body);
  else test.skip(`${name} (skipped: DESTREAK_DATA is not set)`, body);
}

/** Gives paths in a folder that is removed after the file's tests. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "destreak-test-"));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return (...names) => join(folder, ...names);
}

/** Starts the built command line. `done` gives its status and output. */
export function start(args, env = process.env) {
  const child = spawn(process.execPath, [resolve("dist/cli/main.js"), ...args.map(String)], { env });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].on("data", (text) => {
      output[stream] += text;
    });
  }
  return { child, done: new Promise((finish) => child.on("close", (status) => finish({ status, ...output }))) };
}

export const destreak = (...args) => start(args).done;

export function normals(count, seed, scale = 1) {
  const random = new Random(seed);
  return Float32Array.from({ length: count }, () => scale * random.normal());
}

export const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
export const largestDifference = (a, b) => a.reduce((most, value, i) => Math.max(most, Math.abs(value - b[i])), 0);

/** A small body of soft tissue with a few bones, in whole HU. */
export function body(seed, size = 64, spacingMm = 2) {
  const random = new Random(seed);
  const grid = { size, spacingMm };
  const field = size * spacingMm;
  const values = new Float32Array(size * size).fill(-1000);
  paint(grid, values, { x: 0, y: 0, halfLength: 0.44 * field, halfWidth: 0.36 * field }, 30);
  for (let bone = 0; bone < 3; bone++) {
    const [x, y] = [0, 1].map(() => random.uniform(-0.22, 0.22) * field);
    paint(grid, values, { x, y, halfLength: 0.07 * field, halfWidth: 0.04 * field, angle: bone }, 900);
  }
  return { columns: size, rows: size, spacingMm, values: values.map(Math.round) };
}

export async function saveSlices(path, slices) {
  await writeScan(path, volumeOf(slices), "test");
  return path;
}

/** The path of the first of these programs that is installed. */
export function installed(...names) {
  const folders = [...process.env.PATH.split(delimiter), "/usr/sbin"];
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

/** Tests that need a program, and that say so when they are skipped. */
export function describeWith(program, name, tests) {
  if (program) describe(name, tests);
  else {
    process.stderr.write(`Skipped, for want of the program: the tests of ${name}\n`);
    test.skip(`${name} (skipped: it is not installed)`, tests);
  }
}

export async function until(condition) {
  while (!(await condition())) await setTimeout(25);
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((closed) => server.close(closed));
  return port;
}

/** Starts a server, and gives the function that kills it, once its output has matched `ready`. */
export async function startServer(program, args, ready) {
  const child = spawn(program, args.map(String));
  const ended = once(child, "close");
  let said = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (said += text));
  await until(() => ready.test(said) || child.exitCode !== null);
  if (child.exitCode !== null) throw new Error(said);
  return () => child.kill("SIGKILL") && ended;
}
