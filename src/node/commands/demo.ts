import { writeFile } from "node:fs/promises";
import { type Metric, type Score, scoreSlice } from "../../evaluation/metrics.ts";
import { panelPng } from "../../formats/png.ts";
import type { SimulatedCase } from "../../simulation/case.ts";
import { jawPhantom, jawWithFillings } from "../../simulation/jaw-phantom.ts";
import { paperSparseCases } from "../../simulation/paper-protocol.ts";
import { type Slice, withValues } from "../../volume/image.ts";
import { Random } from "../../volume/random.ts";
import { volumeOf } from "../../volume/volume.ts";
import { checkOutput, writeFolder } from "../io/output.ts";
import { writeScan } from "../io/write-scan.ts";
import { loadModel } from "../models.ts";
import { type JobOptions, onWorkers } from "../pool.ts";
import { networkOrder } from "./orders.ts";

export interface DemoOptions extends JobOptions {
  output: string;
  force?: boolean;
}

export interface DemoScore {
  scan: Metric;
  method: string;
  before: Score;
  after: Score;
}

const SPARSE_VIEWS = 60;

/** Scans a jaw phantom with fillings, and again from few views, cleans both, and writes the scans and their pictures. */
export async function demo(options: DemoOptions): Promise<DemoScore[]> {
  const { output, force, signal } = options;
  await checkOutput(output, { inputs: [], force, holds: /^(metal|sparse)(\.png|-(before|after)\.nii\.gz)$/ });
  const scenes: { scan: Metric; method: string; before: SimulatedCase; cleaned: Slice }[] = [];
  const add = (scan: Metric, method: string, before: SimulatedCase, values: Float32Array) =>
    scenes.push({ scan, method, before, cleaned: withValues(before.artifact, values) });

  const filled = jawWithFillings(new Random(0));
  const method = "guided" as const;
  const order = { method, network: await networkOrder(await loadModel(method), 1, options) };
  const [few] = paperSparseCases(jawPhantom(), [SPARSE_VIEWS]);
  const cascade = await networkOrder(await loadModel("cascade"), 1, options);
  const run = onWorkers(options);
  add("metal", method, filled, (await run("metal", { order, slice: filled.artifact })).values);
  add("sparse", "cascade", few, (await run("sparse", { order: cascade, slice: few.artifact })).values);

  await writeFolder(output, async (pathOf) => {
    for (const { scan, method, before, cleaned } of scenes) {
      await writeFile(pathOf(`${scan}.png`), panelPng([[before.artifact, cleaned]]));
      await writeScan(pathOf(`${scan}-before.nii.gz`), volumeOf([before.artifact]), "phantom", signal);
      await writeScan(pathOf(`${scan}-after.nii.gz`), volumeOf([cleaned]), `${scan} ${method}`, signal);
    }
  });
  return scenes.map(({ scan, method, before: { artifact, truth, mask }, cleaned }) => ({
    scan,
    method,
    before: scoreSlice(scan, artifact, truth, mask),
    after: scoreSlice(scan, cleaned, truth, mask),
  }));
}
