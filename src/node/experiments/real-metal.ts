// The β-CycleGAN paper's experiments on real scans. They have no truth, so nothing is scored.

import { average } from "../../evaluation/metrics.ts";
import type { Cell, Table } from "../../evaluation/tables.ts";
import { findMetal } from "../../metal/segmentation.ts";
import { type Patient, restored, spreadOver } from "../../training/data.ts";
import { type Image, type Slice, withValues } from "../../volume/image.ts";
import { dilate } from "../../volume/masks.ts";
import { loadCorrector } from "../models.ts";
import { correcting } from "./beta-cyclegan.ts";
import { type Design, type Lab, magnifiedChange } from "./lab.ts";
import { halved, type readRealMetal, type Splits } from "./splits.ts";

export const REAL_MODELS = 5;

const PICTURED_SLICES = 4;
/** Real streaks are broad and lie near the metal. With the presets' critic and crops, a generator changes nothing. */
const ON_REAL_METAL = { "network.fillMetal": false, "critic.widths": [32, 64], anywhereShare: 0.1, cleanChoices: 32 };
const MEASURED_SLICES = 16;
const BONE_HU = [400, 1500];
/** Nearer the metal, what is as bright as bone is mostly streaks. */
const AWAY_MM = 30;

type Method = (scan: { artifact: Slice }) => Float32Array | Promise<Float32Array>;

/** The mean HU that a method leaves where its input has metal, and where it has bone. */
export async function metalAndBone(slices: Slice[], method: Method): Promise<Cell[]> {
  const [metal, bone]: number[][] = [[], []];
  for (const artifact of slices) {
    const implant = findMetal(artifact)?.implant;
    if (!implant) continue;
    const near = dilate(artifact, implant, Math.round(AWAY_MM / artifact.spacingMm));
    for (const [i, hu] of (await method({ artifact })).entries()) {
      if (implant[i]) metal.push(hu);
      else if (!near[i] && artifact.values[i] > BONE_HU[0] && artifact.values[i] < BONE_HU[1]) bone.push(hu);
    }
  }
  return [metal, bone].map((values) => (values.length > 0 ? Math.round(average(values)) : null));
}

export async function onRealMetal(
  lab: Lab,
  splits: Splits,
  real: Awaited<ReturnType<typeof readRealMetal>>,
): Promise<Table> {
  const proposed: Design = { method: "beta-cyclegan", preset: "cpu-real", set: ON_REAL_METAL };
  const changed = (set: Design["set"]) => ({ ...proposed, set: { ...ON_REAL_METAL, ...set } });
  const generator = async (name: string, design: Design, resize = (patients: Patient[]) => patients) => {
    const data = {
      clean: resize(splits.train),
      validation: resize(splits.validation),
      metal: resize(real.train).flat(),
    };
    return lab.running(await lab.train(name, design, data));
  };
  const full = await generator("real", proposed);
  const noCbam = await generator("real-without-cbam", changed({ "network.attention": false }));
  const betaOne = await generator("real-beta-1", changed({ beta: 1 }));
  const half = await generator("real-half-size", proposed, halved);
  const adn = await generator("real-adn-half-size", { method: "adn", set: ON_REAL_METAL }, halved);

  const seen = real.test ?? real.train;
  const source = `${real.test ? "Scans that training never saw" : "Training scans"}; it had ${real.train.flat().length} slices with metal.`;
  const picture = async (name: string, caption: string, patients: Patient[], methods: Record<string, Method>) => {
    lab.report(`drawing ${name}`);
    const rows: Image[][] = [];
    for (const artifact of spreadOver(patients, PICTURED_SLICES).map(restored)) {
      const row = [artifact];
      for (const method of Object.values(methods)) row.push(withValues(artifact, await method({ artifact })));
      rows.push(row);
    }
    const order = `From the left: input; ${Object.keys(methods).join("; ")}.`;
    await lab.panel(
      name,
      `${caption} ${order} Generators' output is raw: the metal is neither filled in nor put back.`,
      rows,
    );
  };
  await picture("real-metal", `Real metal (the paper's Figs. 6 and 7). ${source}`, seen, {
    "β-CycleGAN": full,
    LI: correcting(lab, { method: "li" }),
    NMAR: correcting(lab, { method: "nmar" }),
    "guided, as shipped": correcting(lab, await loadCorrector("guided")),
  });
  await picture("real-metal-half-size", "The same at half size.", halved(seen), { "β-CycleGAN": half, ADN: adn });
  await picture("real-no-metal", "The real-metal model on slices without metal (Fig. 8).", splits.test, {
    "β-CycleGAN": full,
    "its change, five times over": async (scan) => magnifiedChange(await full(scan), scan.artifact.values),
  });
  await picture("real-ablations", "The ablations (Fig. 11).", seen, {
    "β-CycleGAN": full,
    "without CBAM": noCbam,
    "β = 1": betaOne,
  });

  const slices = (patients: Patient[]) => spreadOver(patients, MEASURED_SLICES).map(restored);
  const [whole, small] = [slices(seen), slices(halved(seen))];
  const unchanged: Method = ({ artifact }) => artifact.values;
  return {
    title: "Real metal: what is left of it, and of bone",
    note: `Mean HU of the raw output over the input's metal, and over its pixels of ${BONE_HU.join(" to ")} HU more than ${AWAY_MM} mm from it. ${source}`,
    columns: ["metal", "bone"],
    rows: {
      input: await metalAndBone(whole, unchanged),
      "β-CycleGAN": await metalAndBone(whole, full),
      "without CBAM": await metalAndBone(whole, noCbam),
      "β = 1": await metalAndBone(whole, betaOne),
      "input at half size": await metalAndBone(small, unchanged),
      "β-CycleGAN at half size": await metalAndBone(small, half),
      "ADN at half size": await metalAndBone(small, adn),
    },
  };
}
