// Installs the package into an empty folder as a user would, and tries the command, the types and the page's files.
// Usage: node scripts/check-install.js tarball|git. The second installs what is committed.
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

const folder = mkdtempSync(join(tmpdir(), "destreak-install-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
// A user has none of the settings that npm hands to this project's scripts.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/onnxruntime|allow_scripts|^npm_(package|lifecycle)|local_prefix/i.test(name),
  ),
);
const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, env, encoding: "utf8" }).trim();

const source =
  process.argv[2] === "git"
    ? `git+${pathToFileURL(".")}`
    : `./${run(".", "npm", "pack", "--silent", "--pack-destination", folder).split("\n").at(-1)}`;
writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
run(folder, "npm", "install", "--no-audit", "--no-fund", source);
console.log(run(folder, "node_modules/.bin/destreak", "demo", "-o", "demo"));
if (!existsSync(join(folder, "node_modules/destreak/dist/web/index.html"))) throw new Error("the page is missing");

writeFileSync(
  join(folder, "typed.ts"),
  `import { info, metal } from "destreak";
import { readScan } from "destreak/browser";
export const slices: number = (await info({ input: "a" })).slices + (await readScan([])).slices.length;
// @ts-expect-error There is no such method.
await metal({ input: "a", output: "b", method: "magic" });
`,
);
run(
  folder,
  resolve("node_modules/.bin/tsc"),
  "--noEmit",
  "--strict",
  "--skipLibCheck",
  "--module",
  "nodenext",
  "typed.ts",
);
console.log(`Installed from the ${process.argv[2]}, with types.`);
