import type { Command } from "commander";
import type { ConvertOptions } from "../node/commands/convert.ts";
import { runJob, sliceStatus } from "./job.ts";
import { forceOption, scanOutputOption, takingScan } from "./options.ts";

export function addConvert(program: Command): void {
  takingScan(program.command("convert"))
    .description("write a scan in another format")
    .addOption(scanOutputOption())
    .addOption(forceOption())
    .action(async (input: string, options: Omit<ConvertOptions, "input">) => {
      const { convert } = await import("../node/commands/convert.ts");
      const { slices } = await runJob(sliceStatus, (controls) => convert({ ...options, ...controls, input }));
      console.log(`${options.output}: ${slices} slices`);
    });
}
