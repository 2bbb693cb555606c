// Compiles the AssemblyScript kernels into a TypeScript module, then src/ into dist/, then the page.
import { execSync } from "node:child_process";
import { chmodSync, rmSync, writeFileSync } from "node:fs";
import asc from "assemblyscript/asc";

const flags = "-O3 --noAssert --runtime stub --enable simd --outFile kernels.wasm".split(" ");
const { error } = await asc.main(["src/tomography/kernels/index.ts", ...flags], {
  stderr: process.stderr,
  // Embedded in a module, the kernels load the same way in Node, in a worker and in a browser.
  writeFile: (_name, bytes) =>
    writeFileSync(
      "src/tomography/kernels.generated.ts",
      `export const kernelBytes: Uint8Array<ArrayBuffer> = new Uint8Array([${bytes.join()}]);\n`,
    ),
});
if (error) throw error;

rmSync("dist", { recursive: true, force: true });
execSync("tsc", { stdio: "inherit" });
chmodSync("dist/cli/main.js", 0o755);
await import("./build-web.js");
