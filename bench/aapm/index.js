// Corrects the 29 images of the AAPM CT-MAR challenge with `metal`, and scores them with the challenge's own program.
// The correction gets each image and its pixel size, and no sinogram, mask or reference.
// Usage: node bench/aapm/index.js CHECKOUT OUTPUT_DIRECTORY [--model FILE] [--threads N]
// CHECKOUT is a clone of https://github.com/xcist/example, which is only read. $PYTHON (default: python3) needs NumPy,
// SciPy, scikit-image and scikit-learn.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { average } from "../../dist/evaluation/metrics.js";
import { metal, readScan } from "../../dist/index.js";
import { writeScan } from "../../dist/node/io/write-scan.js";
import { volumeOf } from "../../dist/volume/volume.js";
import { printTable, scratchFolder } from "../tools.js";

const MATRIX_SIZE = 512;

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { model: { type: "string" }, threads: { type: "string" } },
});
if (positionals.length !== 2) {
  throw new Error("usage: node bench/aapm/index.js CHECKOUT OUTPUT_DIRECTORY [--model FILE] [--threads N]");
}
const [checkout, outputDirectory] = positionals.map((path) => resolve(path));
const scoringDirectory = join(checkout, "AAPM_datachallenge", "scoring");
if (!existsSync(scoringDirectory)) throw new Error(`${scoringDirectory} is missing; CHECKOUT must be xcist/example`);
const workingDirectory = scratchFolder();

function runPython(...args) {
  return execFileSync(process.env.PYTHON ?? "python3", ["-B", ...args], { cwd: workingDirectory, encoding: "utf8" });
}

async function writeResults() {
  const cases = JSON.parse(
    runPython(join(import.meta.dirname, "export_inputs.py"), scoringDirectory, workingDirectory),
  );
  const [input, output] = ["input.nii", "output.nii"].map((name) => join(workingDirectory, name));
  const threads = options.threads && Number(options.threads);
  mkdirSync(outputDirectory, { recursive: true });
  // Each case is its own scan, so that no decision about a series spans two of them.
  for (const [name, spacingMm] of cases) {
    const values = new Float32Array(new Uint8Array(readFileSync(join(workingDirectory, `${name}.raw`))).buffer);
    await writeScan(input, volumeOf([{ rows: MATRIX_SIZE, columns: MATRIX_SIZE, spacingMm, values }]), "export");
    const onWarning = (message) => console.error(`case ${name}: ${message}`);
    await metal({ input, output, model: options.model, threads, force: true, onWarning });
    writeFileSync(join(outputDirectory, `${name}.raw`), (await readScan(output)).slices[0]);
  }
}

/** score.py reads and writes fixed paths under its working directory. */
function printScores() {
  symlinkSync(join(scoringDirectory, "1_data_dicts"), join(workingDirectory, "1_data_dicts"));
  symlinkSync(outputDirectory, join(workingDirectory, "submission"));
  runPython(join(scoringDirectory, "score.py"));
  const html = readFileSync(join(workingDirectory, "scores.html"), "utf8");
  const scoresByCase = JSON.parse(html.replace(/<\/?pre>/g, ""));
  writeFileSync(join(outputDirectory, "scores.json"), JSON.stringify(scoresByCase, null, 2));
  const scores = Object.values(scoresByCase);
  const means = Object.keys(scores[0]).map((metric) => [metric, average(scores.map((score) => score[metric]))]);
  const [, total] = readFileSync(join(workingDirectory, "scores.txt"), "utf8").match(/^Score: (.+)$/m);
  printTable(
    ["metric", "mean score"],
    [...means, ["total", Number(total)]].map(([metric, mean]) => [metric, mean.toFixed(3)]),
  );
}

await writeResults();
printScores();
