import type { Command } from "commander";
import { describeChange } from "../evaluation/change.ts";
import type { SparseOptions } from "../node/commands/sparse.ts";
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
  toNumber,
} from "./options.ts";

export function addSparse(program: Command): void {
  takingScan(program.command("sparse"))
    .description("remove the streaks of too few views")
    .addOption(scanOutputOption())
    .option("--method <name>", "cascade (default) or r2net")
    .option("--views <count>", "how many parallel views the image was made from (default: find out)", toNumber)
    .option("--geometry <file>", "the geometry of the scan that it was made from")
    .addOption(modelOption())
    .addOption(scaleOption())
    .addOption(differenceOption())
    .addOption(reportOption())
    .addOption(deviceOption())
    .addOption(threadsOption())
    .addOption(forceOption())
    .action(async (input: string, options: Omit<SparseOptions, "input">) => {
      const { sparse } = await import("../node/commands/sparse.ts");
      const change = await runJob(sliceStatus, (controls) => sparse({ ...options, ...controls, input }));
      const held = Object.entries(change.slicesByViews).map(([views, slices]) => `; ${slices} held to ${views} views`);
      console.log(
        `${options.output}: ${describeChange(change)}${held.join("") || (change.changedSlices > 0 ? "; by the network alone" : "")}`,
      );
    });
}
