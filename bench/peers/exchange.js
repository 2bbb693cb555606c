// Runs a script in a process of its own. It gets JSON and arrays, and answers in kind.
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { average } from "../../dist/evaluation/metrics.js";
import { quantile } from "../../dist/volume/vectors.js";
import { scratchFolder, timed } from "../tools.js";

export const CORES = availableParallelism();
export const PYTHON = process.env.PEERS_PYTHON ?? "peers/bin/python";
export const folder = process.env.PEERS_FOLDER ?? scratchFolder();

export const save = (name, values) => writeFileSync(join(folder, name), values);
export const load = (name) => new Float32Array(new Uint8Array(readFileSync(join(folder, name))).buffer);

export async function ask(script, task, threads = 1) {
  const program = script.endsWith(".py") ? [PYTHON, "-B"] : [process.execPath];
  const { stdout } = await promisify(execFile)(
    program[0],
    [...program.slice(1), join(import.meta.dirname, script), folder, JSON.stringify(task)],
    { env: { ...process.env, OMP_NUM_THREADS: `${threads}`, PEERS_FOLDER: folder } },
  );
  return JSON.parse(stdout);
}

/** With a process on each core. `seconds` is then what one piece of work takes of the whole machine. */
export async function askOnEachCore(script, task) {
  const answers = await Promise.all(Array.from({ length: CORES }, (_, rank) => ask(script, { ...task, rank })));
  return { ...answers[0], seconds: average(answers.map(({ seconds }) => seconds)) / CORES };
}

/** As in exchange.py. */
export async function medianSeconds(work, seconds = 2) {
  const times = [];
  await work();
  while (times.length < 2 || times.reduce((a, b) => a + b) < seconds) times.push(await timed(work));
  return quantile(times, 0.5);
}
