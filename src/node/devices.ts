import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { compile } from "../nn/runtime.ts";
import { input } from "../nn/tensor.ts";
import { nativeRuntime } from "./onnx-runtime.ts";
import { coresFor } from "./pool.ts";

export interface DeviceOptions {
  /** An ONNX Runtime execution provider. By default, the fastest one that works. */
  device?: string;
  /** Told where the networks run. */
  onDevice?: (device: string) => void;
  threads?: number;
}

/** The seconds that each device takes for one network, on one core in the CPU's case. */
export type DeviceTimes = Record<string, number>;

/** A shorter job is over before a GPU has compiled its kernels. */
const FEWEST_SLICES = 16;
const TRIAL_MS = 8000;
const LINUX_GPU_FILES = ["/dev/dri", "/dev/nvidiactl", "/dev/dxg"];

let trial: Promise<DeviceTimes> | undefined;

/** The device for a job of this many slices. One that was asked for must work, even if no slice turns out to need it. */
export async function chooseDevice(slices: number, options: DeviceOptions): Promise<string> {
  let { device } = options;
  if (device === undefined) {
    const mayHaveGpu = process.platform !== "linux" || LINUX_GPU_FILES.some((path) => existsSync(path));
    const isWorthTrying = mayHaveGpu && slices >= FEWEST_SLICES;
    if (isWorthTrying) trial ??= timeDevices();
    device = isWorthTrying && trial ? fastest(await trial, coresFor(options)) : "cpu";
  } else if (device !== "cpu") {
    await (await compile(nativeRuntime(device), { y: input("x", [1]).plus(1) })).release();
  }
  options.onDevice?.(device);
  return device;
}

/** A GPU must beat all cores together, which one that they emulate never does. */
export function fastest({ cpu = 0, ...others }: DeviceTimes, cores: number): string {
  const times: [string, number][] = [["cpu", cpu / cores], ...Object.entries(others)];
  return times.reduce((best, next) => (next[1] < best[1] ? next : best))[0];
}

/** In a process of its own, so that a driver that crashes or hangs costs only the devices not yet tried. */
export function timeDevices(): Promise<DeviceTimes> {
  const script = createRequire(import.meta.url).resolve("#workers/device-trial");
  return new Promise((resolve) => {
    execFile(process.execPath, [script], { timeout: TRIAL_MS, killSignal: "SIGKILL" }, (_error, said) =>
      resolve(Object.fromEntries([...said.matchAll(/^(\w+) takes (\S+)$/gm)].map(([, name, s]) => [name, Number(s)]))),
    );
  });
}
