// Times each method, start to finish, on DICOM series of 512 x 512 made from the jaw phantom.
// Usage: node bench/series.js
import { join } from "node:path";
import { writeScan } from "../dist/node/io/write-scan.js";
import { fewViewSeries, phantomSeries, printTable, processor, runCommand, scratchFolder } from "./tools.js";

const folder = scratchFolder();

const rows = [];
for (const [command, method, slices, metalSlices] of [
  ["metal", "guided", 400, 10],
  ["metal", "guided", 4000, 100],
  ["metal", "beta-cyclegan", 400, 100],
  ["metal", "nmar", 400, 100],
  ["sparse", "cascade", 32, 0],
  ["sparse", "r2net", 32, 0],
]) {
  const input = join(folder, "input");
  await writeScan(input, command === "sparse" ? fewViewSeries(slices) : phantomSeries(slices, metalSlices), "phantom");
  const { seconds, peakGb } = await runCommand(
    command,
    input,
    "-o",
    join(folder, "output"),
    "--method",
    method,
    "--force",
  );
  rows.push([`${command} --method ${method}`, `${slices}`, `${metalSlices}`, seconds, peakGb]);
}
console.log(`${processor()}\n`);
printTable(["command", "slices", "with metal", "seconds", "peak GB"], rows);
