// Times a cohort against one long scan of as many slices, and shows that memory does not grow with the cohort.
// Usage: node bench/batch.js [METHOD]
import { join } from "node:path";
import { writeScan } from "../dist/node/io/write-scan.js";
import { phantomSeries, printTable, processor, runCommand, scratchFolder } from "./tools.js";

const [SLICES, WITH_METAL] = [8, 2];
const folder = scratchFolder();
const method = ["--method", process.argv[2] ?? "guided"];
const short = phantomSeries(SLICES, WITH_METAL);
const rows = [];
const time = async (name, slices, ...command) => {
  const { seconds, peakGb } = await runCommand(...command, "-o", join(folder, `out-${rows.length}`), ...method);
  rows.push([name, `${slices}`, seconds, (1000 * seconds) / slices, peakGb]);
};

const long = phantomSeries(40 * SLICES, 0);
await writeScan(
  join(folder, "long"),
  { ...long, slices: long.slices.map((_, i) => short.slices[i % SLICES]) },
  "phantom",
);
await time("`metal`, one scan", 40 * SLICES, "metal", join(folder, "long"));
for (const scans of [10, 40]) {
  const cohort = join(folder, `cohort-${scans}`);
  for (let scan = 0; scan < scans; scan++) await writeScan(join(cohort, `scan-${scan}`), short, "phantom");
  await time(`\`batch metal\`, ${scans} scans`, scans * SLICES, "batch", "metal", cohort);
}
console.log(`${processor()}\n`);
printTable(["command", "slices", "seconds", "ms a slice", "peak GB"], rows);
