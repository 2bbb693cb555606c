// Scores the shipped models through the library's commands, on each NIfTI file of a folder, with seed 0.
// Usage: node bench/quality.js paper|wide|clean|sparse|noisy|fine FOLDER [METHOD...]
// or, for other simulators' cases: node bench/quality.js paired FOLDER
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { average, meanScore } from "../dist/evaluation/metrics.js";
import { dice } from "../dist/evaluation/overlap.js";
import { evaluate, metal, readScan, reconstruct, scoreSlice, simulate, sliceOf, sparse } from "../dist/index.js";
import { openNetwork } from "../dist/nn/model-file.js";
import { writeScan } from "../dist/node/io/write-scan.js";
import { loadModel } from "../dist/node/models.js";
import { nativeRuntime } from "../dist/node/onnx-runtime.js";
import { withValues } from "../dist/volume/image.js";
import { components } from "../dist/volume/masks.js";
import { withoutPadding } from "../dist/volume/padding.js";
import { withLowPass } from "./low-pass.js";
import { printTable, scratchFolder } from "./tools.js";

const [table, folder, ...chosen] = process.argv.slice(2);
const inputs = readdirSync(folder).map((name) => join(folder, name));
const scratch = scratchFolder();
const [simulated, output, saveMask] = ["case", "output.nii", "found.nii"].map((name) => join(scratch, name));
const [artifact, truth, mask] = ["artifact", "truth", "mask"].map((name) => join(simulated, `${name}.nii.gz`));
const [projections, geometryFile] = ["projections.npy", "geometry.json"].map((name) => join(simulated, name));
const volumeIn = async (path) => await readScan(path);

/** Lists by name, to which each file adds its slices. */
class Lists extends Map {
  add(name, items) {
    this.set(name, [...(this.get(name) ?? []), ...items]);
  }
}

async function metalTables(protocol) {
  // A "true" method is given the projections.
  const methods =
    chosen.length > 0
      ? chosen
      : ["li", "nmar", "low-pass", "beta-cyclegan", "guided", "true li", "true nmar", "true guided"];
  const [scores, overlaps, widthsMm] = [new Lists(), [], []];
  for (const input of inputs) {
    const { geometry } = await simulate({ kind: "metal", input, output: simulated, protocol, force: true });
    const masks = await volumeIn(mask);
    const largest = (values) => Math.max(0, ...components(masks, new Uint8Array(values)).map(({ length }) => length));
    widthsMm.push(...masks.slices.map((values) => 2 * geometry.image.spacing * Math.sqrt(largest(values) / Math.PI)));
    scores.add("input", (await evaluate({ result: artifact, truth, mask })).slices);
    for (const method of methods) {
      const [, measured, name] = method.match(/^(true )?(.*)$/);
      if (measured) await reconstruct({ input: projections, geometry: geometryFile, output, metal: name, force: true });
      else if (name === "low-pass") await writeScan(output, await withLowPass(await volumeIn(artifact)), name);
      else await metal({ input: artifact, output, saveMask, method, force: true });
      scores.add(method, (await evaluate({ result: output, truth, mask })).slices);
      if (method === "guided") {
        overlaps.push(...(await volumeIn(saveMask)).slices.map((found, i) => dice(found, masks.slices[i])));
      }
    }
  }

  const before = scores.get("input");
  const sizes = [
    [0, 5],
    [5, 15],
    [15, Infinity],
  ].map(([low, high]) => [...widthsMm.keys()].filter((i) => widthsMm[i] >= low && widthsMm[i] < high));
  printTable(
    [
      "method",
      "PSNR",
      "gain",
      "SSIM",
      "slices made worse",
      ...["under 5", "5 to 15", "over 15"].map((mm, k) => `${mm} mm (${sizes[k].length})`),
    ],
    [...scores].map(([method, slices]) => {
      const { psnrDb, ssim } = meanScore(slices);
      const worse = slices.filter((score, i) => score.psnrDb < before[i].psnrDb).length;
      const bySize = sizes.map((indices) => (indices.length > 0 ? average(indices.map((i) => slices[i].psnrDb)) : ""));
      return [method, psnrDb, psnrDb - meanScore(before).psnrDb, ssim.toFixed(3), `${worse}`, ...bySize];
    }),
  );
  console.log(
    `${before.length} slices${overlaps.length > 0 ? `; Dice of guided's masks: ${average(overlaps).toFixed(3)}` : ""}`,
  );
}

/** The paper's Table II: the generator alone, on slices without metal, which the command would not touch. */
async function cleanTable() {
  const network = await openNetwork(nativeRuntime("cpu", 2), await loadModel("beta-cyclegan"));
  const scores = [];
  for (const input of inputs) {
    const volume = await volumeIn(input);
    for (const slice of volume.slices.map((_, i) => withoutPadding(sliceOf(volume, i)))) {
      scores.push(scoreSlice("metal", withValues(slice, await network.run(slice)), slice));
    }
  }
  // A few slices that pass all but unchanged would lift a mean of decibels far above the usual one.
  scores.sort((a, b) => a.psnrDb - b.psnrDb);
  const row = (name, { psnrDb, ssim, rmseHu }) => [name, psnrDb, ssim.toFixed(3), rmseHu];
  printTable(
    ["slice", "PSNR", "SSIM", "RMS change, HU"],
    [row("median", scores[scores.length >> 1]), row("worst", scores[0])],
  );
}

/** `chosen` may hold view counts and methods. "noisy" has 100,000 photons a ray; "fine" projects from a finer grid. */
async function sparseTable(kind) {
  const simulation = { sparse: {}, noisy: { photons: 1e5 }, fine: { oversample: 2 } }[kind];
  const or = (list, usual) => (list.length > 0 ? list : usual);
  const methods = or(
    chosen.filter((name) => !Number(name)),
    ["r2net", "cascade", "true cascade"],
  );
  const rows = [];
  for (const views of or(chosen.map(Number).filter(Boolean), [30, 60, 120, 180, 240])) {
    const scores = new Lists();
    for (const input of inputs) {
      await simulate({ kind: "sparse", input, output: simulated, views, ...simulation, force: true });
      scores.add("FBP", (await evaluate({ result: artifact, truth })).slices);
      for (const method of methods) {
        const [, measured, name] = method.match(/^(true )?(.*)$/);
        if (measured)
          await reconstruct({ input: projections, geometry: geometryFile, output, sparse: name, force: true });
        // A baseline is scored on every file, also where the streak check would skip it.
        else
          await sparse({
            input: artifact,
            output,
            method,
            views: method === "cascade" ? undefined : views,
            force: true,
          });
        scores.add(method, (await evaluate({ result: output, truth })).slices);
      }
    }
    const [plain, ...others] = [...scores.values()].map(meanScore);
    const cell = (decibels, { ssim }) => `${decibels.toFixed(1)} / ${ssim.toFixed(3)}`;
    rows.push([
      `${views}`,
      cell(plain.psnrDb, plain),
      ...others.map((score) => `+${cell(score.psnrDb - plain.psnrDb, score)}`),
    ]);
  }
  printTable(["views", "FBP", ...methods], rows);
}

async function pairedTable() {
  const rows = [];
  for (const name of readdirSync(folder)) {
    const [input, li, truth, mask] = ["metal", "li", "truth", "mask"].map((file) =>
      join(folder, name, `${file}.nii.gz`),
    );
    await metal({ input, output, force: true });
    const scores = [];
    for (const result of [input, li, output]) scores.push((await evaluate({ result, truth, mask })).psnrDb);
    rows.push([name, ...scores, scores[2] - scores[1]]);
  }
  printTable(["case", "input", "their LI", "guided", "over their LI"], rows);
}

await {
  paper: metalTables,
  wide: metalTables,
  clean: cleanTable,
  sparse: sparseTable,
  noisy: sparseTable,
  fine: sparseTable,
  paired: pairedTable,
}[table](table);
