import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { jawWithFillings } from "../dist/simulation/jaw-phantom.js";
import { paperSparseCases } from "../dist/simulation/paper-protocol.js";
import { resampled } from "../dist/volume/image.js";
import { Random } from "../dist/volume/random.js";
import { sliceOf, volumeOf } from "../dist/volume/volume.js";

export const processor = () => `${cpus()[0].model}, ${availableParallelism()} cores, Node ${process.versions.node}`;

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "destreak-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  return folder;
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** Runs the built command line, start to finish. */
export async function runCommand(...args) {
  const reportMemory = `data:text/javascript,process.on("exit",()=>console.log(process.resourceUsage().maxRSS))`;
  const main = join(import.meta.dirname, "../dist/cli/main.js");
  // Or the disk would still be busy with the input that was just made.
  execFileSync("sync");
  let said;
  const seconds = await timed(() => {
    said = execFileSync(process.execPath, ["--import", reportMemory, main, ...args], {
      encoding: "utf8",
      stdio: "pipe",
    });
  });
  return { seconds, peakGb: (Math.max(...said.match(/^\d+$/gm)) / 1e6).toFixed(2) };
}

/** Prints Markdown. Numbers get `digits` decimals. */
export function printTable(header, rows, digits = 1) {
  const line = (cells) =>
    `| ${cells.map((cell) => (typeof cell === "number" ? cell.toFixed(digits) : cell)).join(" | ")} |`;
  console.log([line(header), line(header.map(() => "---")), ...rows.map(line), ""].join("\n"));
}

/** Slices of 512 x 512 from the jaw phantom, of which the first `metalSlices` have fillings. */
export function phantomSeries(slices, metalSlices) {
  const { artifact, truth } = jawWithFillings(new Random(0));
  const [withMetal, without] = [artifact, truth].map((slice) => ({
    rows: 512,
    columns: 512,
    spacingMm: (slice.spacingMm * slice.rows) / 512,
    values: resampled(slice, 512).map((hu) => Math.min(3071, Math.max(-1024, Math.round(hu)))),
  }));

  return volumeOf(Array.from({ length: slices }, (_, i) => (i < metalSlices ? withMetal : without)));
}

/** The same phantom without metal, from 60 views. */
export function fewViewSeries(slices) {
  const [{ artifact }] = paperSparseCases(sliceOf(phantomSeries(1, 0), 0), [60]);
  return volumeOf(Array(slices).fill(artifact));
}
