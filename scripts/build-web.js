// Builds dist/web: the page, which any static server can host, and the package's browser entry.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

const outdir = "dist/web";
const common = { outdir, bundle: true, format: "esm", minify: true, metafile: true, logLevel: "error" };
const results = await Promise.all([
  // These are each one file, to be copied into a saved page or followed by another bundler.
  build({ ...common, entryPoints: { compare: "viewer/compare.ts", run: "viewer/run.ts", page: "viewer/page.css" } }),
  build({ ...common, entryPoints: { worker: "src/browser/worker.ts" } }),
  build({ ...common, entryPoints: { app: "viewer/app.ts", destreak: "src/browser/index.ts" }, splitting: true }),
]);

for (const path of [
  "models/guided.onnx",
  "models/cascade.onnx",
  "node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify.wasm",
  "node_modules/dcmjs-codecs/build/dcmjs-native-codecs.wasm",
]) {
  copyFileSync(path, `${outdir}/${basename(path)}`);
}

// The decoders of compressed DICOM need eval. Every page may reach only the place that it came from.
const shell = readFileSync("viewer/page.html", "utf8");
for (const [page, script] of Object.entries({ index: "app", compare: "compare", run: "run" })) {
  const html = shell.replace("app.js", `${script}.js`);
  writeFileSync(`${outdir}/${page}.html`, script === "app" ? html : html.replace(" 'unsafe-eval'", ""));
}

const inputs = results.flatMap(({ metafile }) => Object.keys(metafile.inputs));
const folders = new Set(inputs.flatMap((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
const notices = [...folders].sort().map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
  return `${name} ${version} (${license})\n\n${file ? readFileSync(`${folder}/${file}`, "utf8") : ""}`;
});
writeFileSync(`${outdir}/licences.txt`, [readFileSync("LICENSE", "utf8"), ...notices].join(`\n${"-".repeat(80)}\n`));
