import { join } from "node:path";
import { rmsDifference } from "../../dist/evaluation/metrics.js";
import { readScan } from "../../dist/index.js";
import { writeScan } from "../../dist/node/io/write-scan.js";
import { phantomSeries, runCommand } from "../tools.js";
import { askOnEachCore, folder, load } from "./exchange.js";
import { saveWeights } from "./networks.js";

const [SLICES, WITH_METAL] = [400, 100];
/** The peer would take minutes, so each of its processes gets this part of the series. */
const PART = 1 / 50;

export async function* metal() {
  const [input, part, output] = ["series", "part", "cleaned"].map((name) => join(folder, name));
  await writeScan(input, phantomSeries(SLICES, WITH_METAL), "phantom");
  await writeScan(part, phantomSeries(PART * SLICES, PART * WITH_METAL), "phantom");
  const ours = await runCommand("metal", input, "-o", output);
  const theirs = await askOnEachCore("metal.py", { input: part, weights: await saveWeights("guided") });
  const [before, after] = await Promise.all([part, output].map(async (path) => (await readScan(path)).slices[0]));
  const [apart, change] = [load("theirs"), before].map((values) => rmsDifference(after, values).toFixed(0));
  yield {
    work: `\`metal\`, ${SLICES} slices, ${WITH_METAL} with metal`,
    peer: "ASTRA and PyTorch",
    ours: ours.seconds,
    theirs: theirs.seconds / PART,
    apart: `${apart} HU, in a change of ${change}`,
  };
}
