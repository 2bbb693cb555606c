// ONNX Runtime's install script downloads CUDA libraries from outside the registry, and fails the whole install where
// that is blocked, as in most hospitals. So our package bundles ONNX Runtime, without that script.
import { readFileSync, writeFileSync } from "node:fs";

const path = "node_modules/onnxruntime-node/package.json";
const { scripts: _, ...manifest } = JSON.parse(readFileSync(path, "utf8"));
writeFileSync(path, JSON.stringify(manifest, null, 2));
await import("./build.js");
