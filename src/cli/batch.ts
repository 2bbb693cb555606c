import type { Command } from "commander";
import type { BatchOptions, BatchProgress } from "../node/commands/batch.ts";
import { oneLine, runJob, timeLeft } from "./job.ts";
import {
  deviceOption,
  modelOption,
  outputOption,
  scaleOption,
  threadsOption,
  thresholdOption,
  toNumber,
} from "./options.ts";

export function addBatch(program: Command): void {
  program
    .command("batch")
    .description("clean every scan under a folder; run it again to resume")
    .argument("<kind>", "metal or sparse")
    .argument("<folder>", "CT series, and NIfTI, NRRD or MetaImage files, at any depth")
    .addOption(outputOption("a folder for the results, under the same names, and for batch.csv"))
    .option("--method <name>", "as for metal or sparse")
    .addOption(modelOption())
    .option("--views <count>", "for sparse: how many parallel views the images were made from", toNumber)
    .addOption(thresholdOption())
    .addOption(scaleOption())
    .option("--shard <k/n>", "only the k-th of every n scans, from 1")
    .option("--queue <url>", "hand the scans to the workers of this Redis or Valkey server")
    .addOption(deviceOption())
    .addOption(threadsOption())
    .option("--force", "also write into a folder, and over outputs, that no batch made")
    .action(async (kind: BatchOptions["kind"], input: string, options: Omit<BatchOptions, "kind" | "input">) => {
      const { batch } = await import("../node/commands/batch.ts");
      const { table, scans } = await runJob(status, (controls) => batch({ ...options, ...controls, kind, input }));
      const withStatus = (name: string) => scans.filter(({ status }) => status === name);
      for (const { scan, cause = "" } of withStatus("failed")) {
        console.error(oneLine(`destreak: ${cause.startsWith(scan) ? "" : `${scan}: `}${cause}`));
        process.exitCode = 1;
      }
      console.log(
        `${table}: ${["cleaned", "skipped", "failed"].map((name) => `${withStatus(name).length} ${name}`).join(", ")}`,
      );
    });
}

function status({ done, total, scansDone, scans, secondsLeft }: BatchProgress): [number, string] {
  return [
    done / (total || 1),
    `${scansDone} of ${scans} scans${secondsLeft === undefined ? "" : `, ${timeLeft(secondsLeft)}`}`,
  ];
}
