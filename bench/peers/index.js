// Times destreak beside its peers, on the same cores. docs/speed.md says how to install them.
// Usage: npm run bench [-- tomography fdk inference training dicom metal]
import { existsSync } from "node:fs";
import { printTable, processor } from "../tools.js";
import { dicom } from "./dicom.js";
import { PYTHON } from "./exchange.js";
import { fdk } from "./fdk.js";
import { metal } from "./metal.js";
import { inference, training } from "./networks.js";
import { tomography } from "./tomography.js";

const COMPARISONS = { tomography, fdk, inference, training, dicom, metal };
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(COMPARISONS);
const unknown = names.find((name) => !(name in COMPARISONS));
if (unknown) throw new Error(`${unknown} is none of ${Object.keys(COMPARISONS).join(", ")}`);
if (!existsSync(PYTHON)) throw new Error(`${PYTHON} is missing; install the peers as docs/speed.md says`);

const duration = (seconds) => (seconds < 1 ? `${(1000 * seconds).toFixed(0)} ms` : `${seconds.toFixed(1)} s`);
const rows = [];
for (const name of names) {
  console.error(`timing ${name}`);
  for await (const { work, peer, ours, theirs, apart = "" } of COMPARISONS[name]()) {
    rows.push([work, peer, duration(ours), duration(theirs), `${(theirs / ours).toFixed(1)}x`, apart]);
  }
}
console.log(`${processor()}\n`);
printTable(["work", "peer", "destreak", "the peer", "ratio", "results apart by"], rows);
