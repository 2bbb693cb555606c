import { join } from "node:path";
import { rmsDifference } from "../../dist/evaluation/metrics.js";
import { convert, readScan } from "../../dist/index.js";
import { writeScan } from "../../dist/node/io/write-scan.js";
import { phantomSeries } from "../tools.js";
import { ask, CORES, folder, load, medianSeconds } from "./exchange.js";

const SLICES = 400;

export async function* dicom() {
  const [input, output] = ["series", "copy"].map((name) => join(folder, name));
  await writeScan(input, phantomSeries(SLICES, 1), "phantom");
  const [first] = (await readScan(input)).slices;
  const ours = {
    read: await medianSeconds(() => readScan(input), 1),
    copy: await medianSeconds(() => convert({ input, output, force: true }), 1),
  };
  for (const name of ["pydicom", "SimpleITK"]) {
    const theirs = await ask("dicom.py", { peer: name, input }, CORES);
    const [peer, apart] = [`${name} ${theirs.version}`, `${rmsDifference(first, load("theirs"))} HU`];
    yield { work: `reading ${SLICES} DICOM slices`, peer, ours: ours.read, theirs: theirs.read, apart };
    yield { work: "reading and writing them", peer, ours: ours.copy, theirs: theirs.copy };
  }
}
