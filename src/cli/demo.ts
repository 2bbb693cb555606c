import { join } from "node:path";
import type { Command } from "commander";
import { describeMetric, describeScore } from "../evaluation/metrics.ts";
import type { DemoOptions } from "../node/commands/demo.ts";
import { runJob, sliceStatus } from "./job.ts";
import { forceOption, outputOption } from "./options.ts";

const TITLES = { metal: "Jaw phantom with fillings", sparse: "Jaw phantom from 60 views" };

export function addDemo(program: Command): void {
  program
    .command("demo")
    .description("clean a jaw phantom of both kinds of streak, and write pictures")
    .addOption(outputOption("a folder for the scans and pictures"))
    .addOption(forceOption())
    .action(async (options: DemoOptions) => {
      const { demo } = await import("../node/commands/demo.ts");
      const { METRICS } = await import("../evaluation/metrics.ts");
      for (const { scan, method, before, after } of await runJob(sliceStatus, (controls) =>
        demo({ ...options, ...controls }),
      )) {
        const { windowHu, rangeHu, mask } = METRICS[scan];
        console.log(`${TITLES[scan]}, cleaned by ${method} (${describeMetric(windowHu, rangeHu, mask)})`);
        console.log(`  before   ${describeScore(before)}\n  after    ${describeScore(after)}`);
        console.log(`  picture  ${join(options.output, `${scan}.png`)}`);
      }
    });
}
