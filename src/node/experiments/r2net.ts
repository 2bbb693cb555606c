// The experiments of "R²-Net: Recurrent and Recursive Network for Sparse-view CT Artifacts Removal".

import { average } from "../../evaluation/metrics.ts";
import { claimOf, type Figure, type Findings, type Printed, type Table } from "../../evaluation/tables.ts";
import { WATER_PER_MM } from "../../simulation/beam.ts";
import { type Patient, spreadOver } from "../../training/data.ts";
import { InputError } from "../../volume/errors.ts";
import { networkOrder } from "../commands/orders.ts";
import { loadModel, shippedPath } from "../models.ts";
import { footprintOf } from "./footprint.ts";
import type { Lab, Trial } from "./lab.ts";
import { fold, type Splits, withValidation } from "./splits.ts";

const FOLDS = 5;
const FOLD_SHARE = 1 / 2;
/** Every patient is scored at every view count, and neighbouring slices say much the same. */
const FOLD_SLICES_EACH = 2;
export const SHARES = 6 + FOLDS * FOLD_SHARE;

const VIEWS = [30, 60, 120, 180, 240];
const ABLATION_VIEWS = 120;
const printed = (...pairs: [ssim: number, psnrDb: number][]) => pairs.map(([ssim, psnrDb]) => ({ psnrDb, ssim }));
// biome-ignore format: a table
const TABLE_1: Record<string, Printed[]> = {
  FBP: printed([0.459, 19.83], [0.661, 25.54], [0.904, 33.56], [0.976, 39.88], [0.992, 44.83]),
  "DD-Net": printed([0.945, 33.74], [0.963, 37.13], [0.983, 40.54], [0.993, 43.66], [0.995, 47.11]),
  "tight-frame U-Net": printed([0.948, 33.87], [0.957, 36.42], [0.979, 40.31], [0.992, 44.16], [0.997, 48.66]),
  "R²-Net": printed([0.951, 34.31], [0.971, 38.07], [0.991, 43.97], [0.996, 47.19], [0.998, 49.68]),
};
const TABLE_2 = printed([0.9885, 42.66], [0.9889, 43.03], [0.9908, 43.71], [0.9912, 43.97]);
const RIVALS = { "DD-Net": "dd-net", "tight-frame U-Net": "tight-frame-unet", "R²-Net": "r2net" } as const;

function scoreAt(lab: Lab, patients: Patient[], views: number, methods: Trial["methods"], caption?: string) {
  const trial: Trial = {
    name: `${views}-views`,
    metric: "sparse",
    caseOf: (slice, keys) => lab.run("simulateSparse", { slice, keys, views }),
    methods: { FBP: ({ artifact }) => artifact.values, ...methods },
  };
  return lab.score(patients, trial, caption);
}

export async function onSparseViews(lab: Lab, splits: Splits): Promise<Omit<Findings, "panels">> {
  const everyone = Object.values(splits).flat();
  if (everyone.length < FOLDS) throw new InputError(`${FOLDS}-fold cross-validation needs ${FOLDS} patients or more`);
  const data = { clean: splits.train, validation: splits.validation, metal: [] };
  const methods: Trial["methods"] = {};
  for (const [name, method] of Object.entries(RIVALS))
    methods[name] = lab.running(await lab.train(method, { method }, data));
  const order = await networkOrder(await loadModel("cascade"), Infinity, lab.options);
  methods["cascade, as shipped"] = ({ artifact: slice, geometry, projections: sinogram }) =>
    lab.run("cascade", { order, slice, scan: { geometry, sinogram, water: WATER_PER_MM } });

  const ablated: Trial["methods"] = {};
  for (const [m, n] of [
    [1, 1],
    [3, 1],
    [1, 3],
  ]) {
    const set = { "network.recursions": m, "network.stages": n };
    ablated[`M = ${m}, N = ${n}`] = lab.running(await lab.train(`r2net-m${m}-n${n}`, { method: "r2net", set }, data));
  }
  ablated["M = 3, N = 3"] = methods["R²-Net"];

  const byViews: Record<string, Figure>[] = [];
  for (const views of VIEWS) {
    byViews.push(await scoreAt(lab, splits.test, views, methods, views <= 60 ? `From ${views} views.` : undefined));
  }
  const { FBP: _, ...ablation } = await scoreAt(lab, splits.test, ABLATION_VIEWS, ablated);
  const [neither, recursive, recurrent, both] = Object.values(ablation);
  const columns = VIEWS.map((views) => `${views} views`);
  const everywhere = (better: string, worse: string) =>
    claimOf(
      `${better} beats ${worse} at every view count`,
      byViews.map((figures) => [figures[better], figures[worse]]),
    );
  return {
    tables: [
      {
        title: "Table 1: view counts",
        note: "In the sparse-view metric. The paper's data and range differ, so compare gains over FBP.",
        columns,
        rows: Object.fromEntries(
          Object.keys(byViews[0]).flatMap((name) => [
            [name, byViews.map((figures) => figures[name])],
            ...(TABLE_1[name] ? [[`${name}, in the paper`, TABLE_1[name]]] : []),
          ]),
        ),
      },
      {
        title: "Table 2: recursions and stages",
        note: `At ${ABLATION_VIEWS} views, after equal training time, so the smaller networks took more steps.`,
        columns: ["here", "the paper"],
        rows: Object.fromEntries(Object.entries(ablation).map(([name, figure], i) => [name, [figure, TABLE_2[i]]])),
      },
      await crossValidation(lab, everyone),
      await costs(lab),
    ],
    claims: [
      ...Object.keys(RIVALS).map((name) => everywhere(name, "FBP")),
      everywhere("R²-Net", "DD-Net"),
      everywhere("R²-Net", "tight-frame U-Net"),
      claimOf("Recursion helps", [
        [recursive, neither],
        [both, recurrent],
      ]),
      claimOf("Recurrence helps", [
        [recurrent, neither],
        [both, recursive],
      ]),
      claimOf("Recurrence helps more than recursion", [[recurrent, recursive]]),
    ],
  };
}

async function crossValidation(lab: Lab, patients: Patient[]): Promise<Table> {
  const gains: number[][] = [];
  for (let index = 0; index < FOLDS; index++) {
    const [rest, fifth] = fold(patients, index);
    const test = fifth.map((slices) => spreadOver([slices], FOLD_SLICES_EACH));
    const { train, validation } = withValidation(rest);
    const model = await lab.train(
      `r2net-fold-${index + 1}`,
      { method: "r2net" },
      { clean: train, validation, metal: [] },
      FOLD_SHARE,
    );
    gains.push([]);
    for (const views of VIEWS) {
      const { FBP, network } = await scoreAt(lab, test, views, { network: lab.running(model) });
      gains[index].push(network.psnrDb - FBP.psnrDb);
    }
  }
  return {
    title: "Cross-validation",
    note: `R²-Net's gain over FBP in dB. Each fold tests on a fifth of all patients, ${FOLD_SLICES_EACH} slices of each, after half the others' training time.`,
    columns: VIEWS.map((views) => `${views} views`),
    rows: {
      ...Object.fromEntries(gains.map((row, i) => [`fold ${i + 1}`, row])),
      mean: VIEWS.map((_, v) => average(gains.map((row) => row[v]))),
    },
  };
}

async function costs(lab: Lab): Promise<Table> {
  const rows: Table["rows"] = {};
  const models = [
    ...Object.entries(RIVALS).map(([name, method]) => [name, method, lab.modelPath(method)]),
    ["cascade's network, one stage", "cascade", shippedPath("cascade")],
  ];
  for (const [name, method, path] of models) {
    lab.report(`timing ${method}`);
    const { weights, peakMb, seconds } = await footprintOf(method, path, lab.options.signal);
    rows[name] = [weights, peakMb, seconds];
  }
  return {
    title: "Size, memory and time",
    note: "One slice of 512 x 512 on one core, in a process of its own. Memory is what the network adds to that process's peak. In the paper, R²-Net needs 59% of DD-Net's memory and 18% of the tight-frame U-Net's.",
    columns: ["weights", "peak MB", "seconds"],
    rows,
  };
}
