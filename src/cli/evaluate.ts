import type { Command } from "commander";
import { describeMetric, describeScore } from "../evaluation/metrics.ts";
import type { EvaluateOptions } from "../node/commands/evaluate.ts";
import { runJob, sliceStatus } from "./job.ts";
import { forceOption, reportOption, threadsOption } from "./options.ts";

export function addEvaluate(program: Command): void {
  program
    .command("evaluate")
    .description("score a result against the truth: PSNR, SSIM and RMSE")
    .argument("<result>", "the scan to score")
    .requiredOption("--truth <file>", "the scan without artifacts")
    .option("--mask <file>", "a volume that is not zero on the metal")
    .option("--metric <name>", "metal (default with --mask) or sparse")
    .option("--json", "print JSON, with each slice's scores")
    .addOption(reportOption())
    .addOption(forceOption())
    .addOption(threadsOption())
    .action(async (result: string, { json, ...options }: Omit<EvaluateOptions, "result"> & { json?: boolean }) => {
      const { evaluate } = await import("../node/commands/evaluate.ts");
      const evaluation = await runJob(sliceStatus, (controls) => evaluate({ ...options, ...controls, result }));
      if (json) return console.log(JSON.stringify(evaluation, null, 2));
      const { metric, windowHu, rangeHu, mask, slices } = evaluation;
      const exact = slices.filter(({ rmseHu }) => rmseHu === 0).length;
      const note = exact > 0 && exact < slices.length ? `; PSNR leaves out ${exact} without any error` : "";
      console.log(describeScore(evaluation));
      console.log(
        `${metric} metric: ${describeMetric(windowHu, rangeHu, mask)}; mean of ${slices.length} slices${note}`,
      );
    });
}
