import { execFile } from "node:child_process";
import { createRequire } from "node:module";
import { promisify } from "node:util";

export interface Footprint {
  weights: number;
  peakMb: number;
  seconds: number;
}

/** On Linux a process starts with its parent's memory as its peak, so a small one stands in between. */
const RELAY = `require("node:child_process").execFileSync(process.execPath, process.argv.slice(1), { stdio: "inherit" })`;

/** Threads share their memory's accounts, so the network runs in a process of its own. */
export async function footprintOf(method: string, path: string, signal?: AbortSignal): Promise<Footprint> {
  const script = createRequire(import.meta.url).resolve("#workers/footprint");
  return JSON.parse(
    (await promisify(execFile)(process.execPath, ["-e", RELAY, script, method, path], { signal })).stdout,
  );
}
