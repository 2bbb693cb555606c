import type { Command } from "commander";
import { describeChange } from "../evaluation/change.ts";
import type { MetalOptions } from "../node/commands/metal.ts";
import { runJob, sliceStatus } from "./job.ts";
import {
  deviceOption,
  differenceOption,
  forceOption,
  modelOption,
  reportOption,
  scaleOption,
  scanOutputOption,
  takingScan,
  threadsOption,
  thresholdOption,
} from "./options.ts";

export function addMetal(program: Command): void {
  takingScan(program.command("metal"))
    .description("remove metal artifacts")
    .addOption(scanOutputOption())
    .option("--method <name>", "guided (default), beta-cyclegan, nmar or li")
    .addOption(modelOption())
    .option("--mask <file>", "a volume that is not zero on the metal, instead of finding it")
    .addOption(thresholdOption())
    .addOption(scaleOption())
    .option("--save-mask <file>", "also write the metal that was found")
    .option("--uncertainty <file>", "also write the predicted standard deviation of each voxel's error")
    .addOption(differenceOption())
    .addOption(reportOption())
    .addOption(deviceOption())
    .addOption(threadsOption())
    .addOption(forceOption())
    .action(async (input: string, options: Omit<MetalOptions, "input">) => {
      const { metal } = await import("../node/commands/metal.ts");
      const change = await runJob(sliceStatus, (controls) => metal({ ...options, ...controls, input }));
      console.log(`${options.output}: ${describeChange(change)}`);
    });
}
