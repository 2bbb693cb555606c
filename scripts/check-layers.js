// Each folder of src/ imports only from those above it, and everything above backends/ must run in a browser.
import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, sep } from "node:path";

const LAYERS =
  "volume tomography nn formats simulation networks metal sparse evaluation correction training browser backends node cli".split(
    " ",
  );
const NODE_PACKAGES = [
  "onnxruntime-node",
  "koffi",
  "piscina",
  "yauzl",
  "commander",
  "open",
  "bullmq",
  "ioredis",
  "cli-progress",
];

const root = process.argv[2] ?? "src";
const layerOf = (path) => LAYERS.indexOf(path.split(sep)[0]);
const faults = [];
for (const file of readdirSync(root, { recursive: true }).filter(
  (name) => name.endsWith(".ts") && name !== "index.ts",
)) {
  const layer = layerOf(file);
  if (layer < 0) faults.push(`${file} is in no layer`);
  const source = readFileSync(join(root, file), "utf8");
  const isPortable = layer < LAYERS.indexOf("backends");
  if (isPortable && /\b(process\.\w|Buffer\.\w)/.test(source)) faults.push(`${file} uses a global that only Node has`);
  for (const [, target] of source.matchAll(/\b(?:from|import)\s*\(?"([^"]+)"/g)) {
    if (target.startsWith(".")) {
      const imported = layerOf(join(dirname(file), target));
      if (imported < 0 || imported > layer) faults.push(`${file} imports ${target}, which is not above it`);
    } else if (isPortable && (isBuiltin(target) || NODE_PACKAGES.includes(target))) {
      faults.push(`${file} imports ${target}, which only Node has`);
    }
  }
}
for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
