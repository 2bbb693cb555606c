import type { Command } from "commander";
import type { WorkerOptions } from "../node/commands/worker.ts";
import { sayDevice, stopSignal } from "./job.ts";
import { deviceOption, threadsOption } from "./options.ts";

export function addWorker(program: Command): void {
  program
    .command("worker")
    .description("clean the scans that batch --queue hands out, until Ctrl-C")
    .requiredOption("--queue <url>", "a Redis or Valkey server, as redis://host:6379")
    .option(
      "--root <folder>",
      "read and write only under here (default: the current folder); repeatable",
      (root, earlier: string[] = []) => [...earlier, root],
    )
    .addOption(deviceOption())
    .addOption(threadsOption())
    .action(async ({ root: roots, ...options }: WorkerOptions & { root?: string[] }) => {
      const { worker } = await import("../node/commands/worker.ts");
      await worker({
        ...options,
        roots,
        signal: stopSignal(),
        onWarning: console.error,
        onDevice: sayDevice,
        // A scan's name may be its patient's, so it is left to the batch's own table.
        onProgress: ({ outcome: { status, slices } }) =>
          console.error(`A scan ${status === "failed" ? status : `of ${slices} slices was ${status}`}.`),
      });
    });
}
