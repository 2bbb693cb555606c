import type { Command } from "commander";
import type { TrainOptions } from "../node/commands/train.ts";
import type { TrainingProgress } from "../training/loop.ts";
import { runJob, timeLeft } from "./job.ts";
import { deviceOption, outputOption, seedOption, settingOption, threadsOption, toNumber } from "./options.ts";

export function addTrain(program: Command): void {
  program
    .command("train")
    .description("train a method on your own scans; run it again to resume")
    .argument("<method>", "guided, cascade, beta-cyclegan, r2net, cyclegan, adn, dd-net or tight-frame-unet")
    .requiredOption("--clean <folder>", "scans without artifacts")
    .option("--metal <folder>", "scans with real metal, unpaired (default: simulate it)")
    .option("--validation <folder>", "clean scans of other patients (default: hold out one in eight)")
    .addOption(outputOption("the run's folder"))
    .option("--minutes <number>", "the run's whole budget, earlier sittings included (default: 60)", toNumber)
    .option("--core-minutes <number>", "the same in processor time, over all cores", toNumber)
    .option("--steps <count>", "the same in steps", toNumber)
    .option(
      "--preset <name>",
      "cpu (default), paper, for guided gpu, and for beta-cyclegan cpu-real, paper-real or warm-start",
    )
    .addOption(settingOption())
    .option("--from <model>", "start from a model's weights")
    .addOption(seedOption())
    .addOption(deviceOption("cpu"))
    .addOption(threadsOption())
    .action(async (method: TrainOptions["method"], options: Omit<TrainOptions, "method">) => {
      const { train } = await import("../node/commands/train.ts");
      const result = await runJob(status, (controls) => train({ ...options, ...controls, method }));
      const { model, steps, minutes, bestPsnrDb, resumedAt } = result;
      if (resumedAt === steps) console.error("This run has spent its budget; raise it to go on.");
      else if (resumedAt > 0) console.error(`Resumed from step ${resumedAt}.`);
      console.log(
        `${model}: ${bestPsnrDb?.toFixed(2)} dB on validation, the best of ${steps} steps in ${minutes.toFixed(1)} minutes`,
      );
    });
}

function status({ progress, step, loss, secondsLeft, bestPsnrDb }: TrainingProgress): [number, string] {
  const best = bestPsnrDb === null ? "" : `, best ${bestPsnrDb.toFixed(2)} dB`;
  return [progress, `step ${step}, loss ${loss.toPrecision(3)}${best}, ${timeLeft(secondsLeft)}`];
}
