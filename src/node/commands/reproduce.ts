import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { type Findings, markdownOf } from "../../evaluation/tables.ts";
import { InputError, UsageError } from "../../volume/errors.ts";
import { onSimulatedMetal, SIMULATED_MODELS } from "../experiments/beta-cyclegan.ts";
import { Lab, type LabOptions } from "../experiments/lab.ts";
import { onSparseViews, SHARES } from "../experiments/r2net.ts";
import { onRealMetal, REAL_MODELS } from "../experiments/real-metal.ts";
import { readRealMetal, readSplits } from "../experiments/splits.ts";
import { readAs, statOf, withFile } from "../io/files.ts";
import { checkApart, writeWhole } from "../io/output.ts";
import { checkChoice } from "./checks.ts";

export interface ReproduceOptions extends LabOptions {
  paper: "beta-cyclegan" | "r2net";
  /** Clean scans: in `train`, `validation` and `test` subfolders, or else to be split by patient. */
  data: string;
  /** For `beta-cyclegan`: scans with real metal. Without them, the real-scan experiments are left out. */
  metal?: string;
}

export interface Reproduction extends Findings {
  /** The path of the Markdown; the same as JSON lies beside it. */
  report: string;
}

const TITLES = { "beta-cyclegan": "Attention-guided β-CycleGAN", r2net: "R²-Net" };

/** Trains what a paper's experiments need, and writes its tables and pictures. Run again, it resumes. */
export async function reproduce(options: ReproduceOptions): Promise<Reproduction> {
  const { paper, data, metal, output, minutes, signal } = options;
  checkChoice("paper", paper, Object.keys(TITLES));
  if (paper === "r2net" && metal !== undefined) throw new UsageError("r2net has no use for --metal");
  const shares = paper === "r2net" ? SHARES : SIMULATED_MODELS + (metal === undefined ? 0 : REAL_MODELS);
  if (minutes !== undefined && !(minutes > 0)) throw new UsageError("minutes must be above 0");
  await withFile(output, () => checkApart(output, [data, metal]));

  const splits = await readSplits(data, signal);
  const real = metal === undefined ? undefined : await readRealMetal(metal, signal);
  const counts = Object.entries(splits).map(([name, all]) => `${all.length} (${all.flat().length} slices) for ${name}`);
  await claimFolder(output, `${paper}\nPatients: ${counts.join(", ")}.\n`);

  const lab = new Lab({ ...options, device: options.device ?? "cpu" }, shares);
  const { tables, claims } = await (paper === "r2net" ? onSparseViews : onSimulatedMetal)(lab, splits);
  const ofRealMetal = real ? [await onRealMetal(lab, splits, real)] : [];

  const findings = { tables: [...tables, lab.trainingTable, ...ofRealMetal], claims, panels: lab.panels };
  const introduction = `Patients: ${counts.join(", ")}. Figures are PSNR in dB ± its deviation over patients / SSIM. Every network has its \`cpu\` preset, which is narrower than its paper's, and the same training time.`;
  const report = join(output, "results.md");
  await writeWhole(join(output, "results.json"), `${JSON.stringify(findings, null, 2)}\n`);
  await writeWhole(report, markdownOf(`${TITLES[paper]}, reproduced`, introduction, findings));
  return { ...findings, report };
}

/** Resumed on other data, a run could be tested on patients that it trained on. */
async function claimFolder(folder: string, description: string): Promise<void> {
  const path = join(folder, "experiment.txt");
  if (await withFile(folder, () => statOf(path))) {
    if ((await readAs(path, (bytes) => new TextDecoder().decode(bytes))) === description) return;
    throw new InputError(`${folder}: is a run of another paper or on other data; choose another output`);
  }
  if ((await statOf(folder)) && (await withFile(folder, () => readdir(folder))).some((name) => !name.startsWith("."))) {
    throw new InputError(`${folder}: holds files, but no experiment to resume; choose another output`);
  }
  await writeWhole(path, description);
}
