import type { Command } from "commander";
import type { ReproduceOptions } from "../node/commands/reproduce.ts";
import type { LabProgress } from "../node/experiments/lab.ts";
import { runJob } from "./job.ts";
import { deviceOption, outputOption, settingOption, threadsOption, toNumber } from "./options.ts";

export function addReproduce(program: Command): void {
  program
    .command("reproduce")
    .description("run a paper's experiments, and write its tables and pictures; run it again to resume")
    .argument("<paper>", "beta-cyclegan or r2net")
    .requiredOption("--data <folder>", "scans without artifacts")
    .option("--metal <folder>", "for beta-cyclegan: scans with real metal")
    .addOption(outputOption("the run's folder"))
    .option("--minutes <number>", "the whole training budget (default: 20 core-minutes a model)", toNumber)
    .addOption(settingOption())
    .addOption(deviceOption("cpu"))
    .addOption(threadsOption())
    .action(async (paper: ReproduceOptions["paper"], options: Omit<ReproduceOptions, "paper">) => {
      const { reproduce } = await import("../node/commands/reproduce.ts");
      const status = ({ progress, task }: LabProgress): [number, string] => [progress, task];
      const { report, claims } = await runJob(status, (controls) => reproduce({ ...options, ...controls, paper }));
      console.log(`${report}: ${claims.filter(({ held }) => held).length} of ${claims.length} claims held`);
    });
}
