import type { Command } from "commander";
import type { ReconstructOptions } from "../node/commands/reconstruct.ts";
import type { Progress } from "../node/pool.ts";
import { runJob } from "./job.ts";
import { deviceOption, forceOption, scanOutputOption, threadsOption } from "./options.ts";

export function addReconstruct(program: Command): void {
  program
    .command("reconstruct")
    .description("reconstruct projections by FBP or FDK, and remove streaks with their help")
    .argument("<projections>", ".npy, a TIFF file or folder, or Data Exchange HDF5")
    .requiredOption("--geometry <file>", "the scan's geometry, as JSON")
    .addOption(scanOutputOption())
    .option("--flat <file>", "frames without the object; the projections are then counts")
    .option("--dark <file>", "frames without the beam")
    .option("--filter <name>", "ramp (default), shepp-logan, cosine, hamming or hann")
    .option("--find-center", "find a parallel scan's axis")
    .option("--metal [method]", "remove metal artifacts: guided (default), beta-cyclegan, nmar or li")
    .option("--sparse [method]", "remove the streaks of too few views: cascade (default) or r2net")
    .addOption(deviceOption())
    .addOption(threadsOption())
    .addOption(forceOption())
    .action(async (input: string, options: Omit<ReconstructOptions, "input">) => {
      const { reconstruct } = await import("../node/commands/reconstruct.ts");
      const status = ({ done, total }: Progress): [number, string] => [done / total, "reconstructing"];
      const { slices, unit, center } = await runJob(status, (controls) =>
        reconstruct({ ...options, ...controls, input }),
      );
      console.log(
        `${options.output}: ${slices} slices, ${unit === "HU" ? "in HU" : "as attenuation per mm"}, with the axis at bin ${center.toFixed(2)}`,
      );
    });
}
