import type { Command } from "commander";
import type { Info, InfoOptions } from "../node/commands/info.ts";
import { runJob, sliceStatus } from "./job.ts";
import { takingScan } from "./options.ts";

export function addInfo(program: Command): void {
  takingScan(program.command("info"))
    .description("say what a scan is")
    .option("--json", "print JSON")
    .action(async (input: string, { json, ...options }: Omit<InfoOptions, "input"> & { json?: boolean }) => {
      const { info } = await import("../node/commands/info.ts");
      const facts = await runJob(sliceStatus, (controls) => info({ ...options, ...controls, input }));
      console.log(json ? JSON.stringify(facts, null, 2) : describe(facts));
    });
}

function describe(facts: Info): string {
  const short = (values: readonly number[], between: string) =>
    values.map((value) => Number(value.toFixed(3))).join(between);
  const [least, most] = facts.sliceGapsMm;
  const lines = {
    format: [facts.format, facts.modality, ...(facts.transferSyntaxes ?? [])].filter(Boolean).join(", "),
    size: `${facts.columns} x ${facts.rows} x ${facts.slices}`,
    spacing: `${short(facts.spacingMm, " x ")} mm${most - least > 0.01 ? `, uneven: ${short([least, most], " to ")} mm between slices` : ""}`,
    tilt: facts.tiltDegrees > 0.05 ? `${facts.tiltDegrees.toFixed(1)}°` : "none",
    origin: `${short(facts.originMm, ", ")} mm (LPS)`,
    values: `${short([facts.min, facts.max], " to ")}, mean ${short([facts.mean], "")}`,
    ...(facts.slicesWithMetal && {
      metal: `in ${facts.slicesWithMetal.length} of ${facts.slices} slices, by brightness`,
    }),
  };
  return Object.entries(lines)
    .map(([name, text]) => `${name.padEnd(9)}${text}`)
    .join("\n");
}
