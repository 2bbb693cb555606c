#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { addBatch } from "./batch.ts";
import { addConvert } from "./convert.ts";
import { addDemo } from "./demo.ts";
import { addEvaluate } from "./evaluate.ts";
import { addInfo } from "./info.ts";
import { oneLine } from "./job.ts";
import { addMetal } from "./metal.ts";
import { addReconstruct } from "./reconstruct.ts";
import { addReproduce } from "./reproduce.ts";
import { addSimulate } from "./simulate.ts";
import { addSparse } from "./sparse.ts";
import { addTrain } from "./train.ts";
import { addView } from "./view.ts";
import { addWorker } from "./worker.ts";

const EXIT = { failed: 1, wrongCall: 2, interrupted: 130 };

const { version } = createRequire(import.meta.url)("../../package.json");
const program = new Command("destreak")
  .description("Removes metal and sparse-view streaks from CT scans. For research, not diagnosis.")
  .version(version)
  .exitOverride();
// Each command loads the library only when it runs, which keeps --help quick.
for (const add of [
  addMetal,
  addSparse,
  addReconstruct,
  addSimulate,
  addTrain,
  addReproduce,
  addEvaluate,
  addView,
  addBatch,
  addWorker,
  addInfo,
  addConvert,
  addDemo,
])
  add(program);

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : EXIT.wrongCall;
  else {
    const { name, message } = error as Error;
    console.error(`destreak: ${name === "AbortError" ? "stopped" : oneLine(message)}`);
    process.exitCode = { AbortError: EXIT.interrupted, UsageError: EXIT.wrongCall }[name] ?? EXIT.failed;
  }
}
