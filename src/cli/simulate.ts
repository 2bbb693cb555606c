import type { Command } from "commander";
import type { SimulateOptions } from "../node/commands/simulate.ts";
import { runJob, sliceStatus } from "./job.ts";
import { forceOption, outputOption, seedOption, takingScan, threadsOption, toNumber } from "./options.ts";

export function addSimulate(program: Command): void {
  takingScan(program.command("simulate").argument("<kind>", "metal or sparse"))
    .description("add artifacts to a clean scan, and keep the truth")
    .addOption(outputOption("a folder for the images, projections and geometry"))
    .addOption(seedOption())
    .option("--views <count>", "for sparse: how many of 720 views to keep (default: 60)", toNumber)
    .option("--photons <count>", "for sparse: add Poisson noise, from this many photons a ray", toNumber)
    .option("--oversample <factor>", "for sparse: project from a grid 2 to 4 times finer", toNumber)
    .option("--protocol <name>", "paper (default) or, for metal, wide")
    .option("--beam <name>", "cone: scan the volume as one case, on a flat panel")
    .addOption(threadsOption())
    .addOption(forceOption())
    .action(async (kind: SimulateOptions["kind"], input: string, options: Omit<SimulateOptions, "kind" | "input">) => {
      const { simulate } = await import("../node/commands/simulate.ts");
      const { slices } = await runJob(sliceStatus, (controls) => simulate({ ...options, ...controls, kind, input }));
      console.log(`${options.output}: ${slices} slices`);
    });
}
