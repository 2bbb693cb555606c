// Times each command from start to finish, and as a second call of the library, on a small, an odd and a long scan.
// Usage: node bench/commands.js
import { join } from "node:path";
import { writeScan } from "../dist/node/io/write-scan.js";
import { centred } from "../dist/volume/image.js";
import { volumeOf } from "../dist/volume/volume.js";
import { phantomSeries, printTable, processor, runCommand, scratchFolder, timed } from "./tools.js";

const library = await import("../dist/index.js");
const folder = scratchFolder();
const at = (...names) => join(folder, ...names);
const slice = library.sliceOf(phantomSeries(1, 0), 0);
const SCANS = {
  "1 of 512 x 512": [slice],
  "3 of 301 x 237": Array(3).fill({ ...slice, ...centred(slice, 237, 301, 0) }),
  "32 of 512 x 512": Array(32).fill(slice),
};

const input = at("scan");
const writing = (name) => ({ output: at(name), force: true });
const measured = (kind) => ({ input: at(kind, "projections.npy"), geometry: at(kind, "geometry.json") });
/** Each is a command, its leading arguments, and its options. */
const CALLS = {
  info: ["info", { input }],
  "convert to NIfTI": ["convert", { input }, writing("out.nii.gz")],
  "simulate metal": ["simulate", { kind: "metal", input }, writing("metal")],
  "simulate sparse": ["simulate", { kind: "sparse", input }, writing("sparse")],
  metal: ["metal", { input: at("metal", "artifact.nii.gz") }, writing("out")],
  sparse: ["sparse", { input: at("sparse", "artifact.nii.gz") }, writing("out")],
  ...Object.fromEntries(
    [
      ["reconstruct", "metal"],
      ["reconstruct --metal", "metal", { metal: true }],
      ["reconstruct --sparse", "sparse", { sparse: true }],
    ].map(([name, kind, method]) => {
      const { input, geometry } = measured(kind);
      return [name, ["reconstruct", { input }, { geometry, ...writing("out"), ...method }]];
    }),
  ),
  evaluate: ["evaluate", { result: at("sparse", "artifact.nii.gz") }, { truth: at("sparse", "truth.nii.gz") }],
  "view -o": ["view", { input }, writing("page.html")],
};

const rows = Object.keys(CALLS).map((name) => [name]);
for (const slices of Object.values(SCANS)) {
  await writeScan(input, volumeOf(slices), "phantom");
  for (const [i, [command, leading, options = {}]] of Object.values(CALLS).entries()) {
    const flags = Object.entries(options).flatMap(([name, value]) => [`--${name}`, ...(value === true ? [] : [value])]);
    rows[i].push((await runCommand(command, ...Object.values(leading), ...flags)).seconds);
    if (slices.length > 1) continue;
    const call = () => library[command]({ ...leading, ...options });
    await call();
    rows[i].push(await timed(call));
  }
}
const help = await runCommand("--help");
console.log(`${processor()}; seconds; --help takes ${help.seconds.toFixed(2)}\n`);
const [first, ...others] = Object.keys(SCANS);
printTable(["command", first, "the same by the library", ...others], rows, 2);
