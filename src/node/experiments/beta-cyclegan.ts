// The simulated experiments of "Unsupervised CT Metal Artifact Learning using Attention-guided β-CycleGAN".

import { claimOf, type Figure, type Findings, type Printed, type Table } from "../../evaluation/tables.ts";
import type { Measurement } from "../../metal/inpainting.ts";
import type { Model } from "../../nn/model-file.ts";
import type { SimulatedCase } from "../../simulation/case.ts";
import { metalOrder } from "../commands/orders.ts";
import { type LoadedCorrector, loadCorrector } from "../models.ts";
import type { Lab } from "./lab.ts";
import { halved, type Splits } from "./splits.ts";

export const SIMULATED_MODELS = 3;

const printed = (psnrDb: number, ssim: number): Printed => ({ psnrDb, ssim });
const TABLE_I: Record<string, Printed> = {
  LI: printed(27.47, 0.8852),
  NMAR: printed(27.68, 0.8807),
  CycleGAN: printed(29.29, 0.8477),
  ADN: printed(29.95, 0.8879),
  "β-CycleGAN": printed(30.78, 0.8912),
};
const TABLE_II: Record<string, Printed> = {
  LI: printed(30.73, 0.9295),
  NMAR: printed(30.73, 0.8801),
  CycleGAN: printed(41.11, 0.9834),
  ADN: printed(33.85, 0.9173),
  "β-CycleGAN": printed(44.74, 0.9922),
};

/** The method as the command runs it. */
export function correcting(lab: Lab, corrector: LoadedCorrector, isMeasured = false) {
  return async ({
    artifact: slice,
    geometry,
    projections,
  }: Pick<SimulatedCase, "artifact"> & Partial<SimulatedCase>) => {
    const measured = isMeasured ? ({ geometry, sinogram: projections, filter: "ramp" } as Measurement) : undefined;
    const order = await metalOrder(corrector, Infinity, lab.options);
    return (await lab.run("metal", { order, slice, measured })).values;
  };
}

export async function onSimulatedMetal(lab: Lab, splits: Splits): Promise<Omit<Findings, "panels">> {
  const data = { clean: halved(splits.train), validation: halved(splits.validation), metal: [] };
  const models: [name: string, corrector: LoadedCorrector & { network: Model }][] = [];
  for (const [name, method] of [
    ["CycleGAN", "cyclegan"],
    ["ADN", "adn"],
    ["β-CycleGAN", "beta-cyclegan"],
  ] as const) {
    models.push([name, { method, network: await lab.train(method, { method }, data) }]);
  }
  const guided = correcting(lab, await loadCorrector("guided"));
  const [li, nmar] = (["li", "nmar"] as const).map((method) => ({ method }));
  const test = halved(splits.test);

  const withMetal = await lab.score(
    test,
    {
      name: "simulated-metal",
      metric: "metal",
      caseOf: (slice, keys) => lab.run("simulateMetal", { slice, keys: [0, ...keys] }),
      methods: {
        input: ({ artifact }) => artifact.values,
        LI: correcting(lab, li, true),
        NMAR: correcting(lab, nmar, true),
        "LI from the image": correcting(lab, li),
        "NMAR from the image": correcting(lab, nmar),
        ...Object.fromEntries(models.map(([name, corrector]) => [name, correcting(lab, corrector)])),
        "guided, as shipped": guided,
      },
    },
    "Simulated metal (the paper's Fig. 9).",
  );
  const without = await lab.score(
    test,
    {
      name: "no-metal",
      metric: "metal",
      caseOf: (slice) => ({ artifact: slice, truth: slice }) as SimulatedCase,
      showsChange: true,
      methods: {
        LI: correcting(lab, li),
        NMAR: correcting(lab, nmar),
        ...Object.fromEntries(models.map(([name, { network }]) => [name, lab.running(network)])),
        "guided, as shipped": guided,
      },
    },
    "No metal (the paper's Fig. 10): each method's change, five times over.",
  );

  const table = (
    title: string,
    note: string,
    figures: Record<string, Figure>,
    paper: Record<string, Printed>,
  ): Table => ({
    title,
    note,
    columns: ["here", "the paper", "median slice, HU RMS", "worst slice, HU RMS"],
    rows: Object.fromEntries(
      Object.entries(figures).map(([name, figure]) => [
        name,
        [figure, paper[name] ?? null, figure.medianHu, figure.worstHu],
      ]),
    ),
  });
  const beats = (figures: Record<string, Figure>, rival: string, words: string) =>
    claimOf(`β-CycleGAN ${words} ${rival}`, [[figures["β-CycleGAN"], figures[rival]]]);
  return {
    tables: [
      table(
        "Table I: simulated metal",
        "At 256 x 256, in the metal metric. LI and NMAR have the true projections, unless they say otherwise.",
        withMetal,
        TABLE_I,
      ),
      table(
        "Table II: no metal",
        "The three generators' raw output against their input. The other methods find no metal, and so change nothing. Slices that hardly change lift the mean PSNR, so see the worst.",
        without,
        TABLE_II,
      ),
    ],
    claims: [
      ...["CycleGAN", "ADN", "LI", "NMAR", "LI from the image", "NMAR from the image"].map((rival) =>
        beats(withMetal, rival, "removes metal artifacts better than"),
      ),
      ...["CycleGAN", "ADN"].map((rival) => beats(without, rival, "harms a clean slice less than")),
    ],
  };
}
