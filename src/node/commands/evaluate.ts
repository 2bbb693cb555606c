import { ComparisonBuilder, REPORT_VOXELS } from "../../evaluation/comparison.ts";
import {
  describeMetric,
  describeScore,
  METRICS,
  type Metric,
  meanScore,
  type Score,
} from "../../evaluation/metrics.ts";
import { SSIM_WINDOW } from "../../evaluation/ssim.ts";
import type { Scan } from "../../formats/scan.ts";
import { InputError } from "../../volume/errors.ts";
import { maskWhere } from "../../volume/masks.ts";
import { checkPageOutput, writePage } from "../io/page-file.ts";
import { withAligned, withScan } from "../io/read-scan.ts";
import { inOrder, type JobOptions, onWorkers } from "../pool.ts";
import { checkChoice } from "./checks.ts";

export interface EvaluateOptions extends JobOptions {
  result: string;
  truth: string;
  /** A volume that is not zero on the metal. */
  mask?: string;
  /** By default `metal` if there is a mask, and `sparse` if not. */
  metric?: Metric;
  /** Where to write a page with the scores, and the slices that are furthest from the truth. */
  report?: string;
  force?: boolean;
}

/** Means over slices, and how they were measured. */
export interface Evaluation extends Score {
  metric: Metric;
  /** What both images were clipped to, if anything. */
  windowHu: readonly [number, number] | null;
  rangeHu: number;
  /** Where the error was set to zero. */
  mask: string;
  slices: Score[];
}

export async function evaluate(options: EvaluateOptions): Promise<Evaluation> {
  const { metric = options.mask === undefined ? "sparse" : "metal" } = options;
  checkChoice("metric", metric, Object.keys(METRICS));
  const { report, force } = options;
  if (report !== undefined)
    await checkPageOutput(report, { inputs: [options.result, options.truth, options.mask], force });
  let page: ComparisonBuilder | undefined;
  const slices = await withScan(options.truth, { signal: options.signal }, (truth) => {
    if (Math.min(truth.placement.rows, truth.placement.columns) < SSIM_WINDOW) {
      throw new InputError(`${options.truth}: is smaller than SSIM's window of ${SSIM_WINDOW} x ${SSIM_WINDOW}`);
    }
    if (report !== undefined) page = new ComparisonBuilder(truth.placement, REPORT_VOXELS);
    return withAligned(options.result, truth, options.truth, (result) => {
      const score = (mask?: Scan) => scoreSlices(metric, [result, truth], mask, options, page);
      return options.mask === undefined ? score() : withAligned(options.mask, truth, options.truth, score);
    });
  });
  const zeroed = [options.mask && METRICS.metal.mask, metric === "sparse" && METRICS.sparse.mask].filter(Boolean);
  const evaluation = {
    metric,
    ...METRICS[metric],
    mask: zeroed.join(" and ") || "nowhere",
    ...meanScore(slices),
    slices,
  };
  if (page && report !== undefined) {
    const { windowHu, rangeHu, mask } = evaluation;
    const facts = {
      Scores: describeScore(evaluation),
      Metric: `${metric}: ${describeMetric(windowHu, rangeHu, mask)}`,
    };
    await writePage(report, page.finish(["Result", "Truth"], facts));
  }
  return evaluation;
}

async function scoreSlices(
  metric: Metric,
  [result, truth]: Scan[],
  mask: Scan | undefined,
  options: JobOptions,
  page?: ComparisonBuilder,
): Promise<Score[]> {
  const { columns, rows, positions } = truth.placement;
  const read = (index: number) => Promise.all([result.read(index), truth.read(index), mask?.read(index)]);
  const run = onWorkers(options);
  const scored = inOrder(positions.length, read, options, ([actual, expected, metal]) => {
    const outline = metal && maskWhere(metal.values, Boolean);
    page?.add(actual.values, expected.values, outline);
    return run("score", [
      metric,
      { columns, rows, values: actual.values },
      { columns, rows, values: expected.values },
      outline,
    ]);
  });
  const scores: Score[] = [];
  for await (const score of scored) scores.push(score);
  return scores;
}
