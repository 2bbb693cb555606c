// Installs the dependencies unless they are newer than the lock file.
import { execSync } from "node:child_process";
import { statSync } from "node:fs";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  // Without this, older versions of npm let ONNX Runtime download CUDA libraries from outside the registry.
  execSync("npm ci --include=dev", { stdio: "inherit", env: { ONNXRUNTIME_NODE_INSTALL: "skip", ...process.env } });
}
