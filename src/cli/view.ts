import type { Command } from "commander";
import type { ViewOptions } from "../node/commands/view.ts";
import { runJob, sliceStatus } from "./job.ts";
import { forceOption, scanOptions, toNumber } from "./options.ts";

export function addView(program: Command): void {
  scanOptions(program.command("view"))
    .description("compare scans, follow a training run, or clean a scan in the browser")
    .argument("[input]", "a scan, or a training run's folder; without it, the page cleans scans by itself")
    .argument("[after]", "a second scan, to compare with the first")
    .option("--mask <file>", "a volume that is not zero on the metal")
    .option("-o, --output <page.html>", "save the page as one file, instead of serving it")
    .option("--port <number>", "where to serve it (default: any free port)", toNumber)
    .option("--no-open", "print the address, but open no browser")
    .addOption(forceOption())
    .action(async (input: string | undefined, after: string | undefined, options: ViewOptions & { open: boolean }) => {
      const { view } = await import("../node/commands/view.ts");
      const { url } = await runJob(sliceStatus, (controls) => view({ ...options, ...controls, input, after }));
      console.log(url ?? options.output);
      if (url === undefined) return;
      console.error("Serving to this machine alone. Ctrl-C stops it.");
      if (options.open && process.stdout.isTTY) await (await import("open")).default(url).catch(() => {});
    });
}
