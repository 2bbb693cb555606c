import { checkScale, type Scale } from "../correction/calibration.ts";
import type { JobOptions } from "../correction/in-order.ts";
import { checkThreshold, createMetalMethod } from "../correction/methods.ts";
import { asStored, type Correction, type Method, planCorrection } from "../correction/pipeline.ts";
import { skipFullViewSeries } from "../correction/sparse-series.ts";
import { ChangeTally } from "../evaluation/change.ts";
import type { Scan, Slices } from "../formats/scan.ts";
import { UsageError } from "../volume/errors.ts";
import { type Mask, mapValues } from "../volume/image.ts";
import { volumeOf } from "../volume/volume.ts";
import type { BrowserVolume } from "./files.ts";
import type { BrowserDevice } from "./runtime.ts";
import { withWorkers } from "./workers.ts";

export interface CleanOptions extends JobOptions {
  /** By default WebGPU if there is a real GPU, and WebAssembly if not. */
  device?: BrowserDevice;
  /** `auto` (default), `hu`, or the scan's own values of air and soft tissue. */
  scale?: Scale;
  onWarning?: (message: string) => void;
}

export interface MetalOptions extends CleanOptions {
  /** In HU: a region that reaches it is metal. By default 3071, or the scan's saturation value if that is lower. */
  threshold?: number;
}

export interface Cleaned extends Correction {
  volume: BrowserVolume;
  /** For each slice, the metal that was found, if any. */
  masks: (Mask | undefined)[];
  /** From `metal`: the predicted standard deviation of each voxel's error. Undefined if no slice has one. */
  uncertainty?: BrowserVolume;
  device: BrowserDevice;
}

/** Each worker holds its own runtime and network, about 400 MB. */
const MOST_WORKERS = { wasm: 6, webgpu: 3 };
const PHANTOM_SLICE_MM = 2;

/** Removes metal artifacts with `guided`. */
export function metal(volume: BrowserVolume, options: MetalOptions = {}): Promise<Cleaned> {
  return clean("metal", "guided", new URL("./guided.onnx", import.meta.url), volume, options);
}

/** Removes the streaks of too few views with `cascade`. */
export function sparse(volume: BrowserVolume, options: CleanOptions = {}): Promise<Cleaned> {
  return clean("sparse", "cascade", new URL("./cascade.onnx", import.meta.url), volume, options);
}

/** A jaw, with fillings or from few views. */
export async function phantom(kind: "metal" | "sparse", signal?: AbortSignal): Promise<BrowserVolume> {
  const slices = await withWorkers(1, signal, (run) => run("phantom", kind));
  return volumeOf(
    slices.map((slice) => ({ ...slice, values: mapValues(slice.values, Math.round) })),
    PHANTOM_SLICE_MM,
  );
}

async function chosenDevice(wanted?: BrowserDevice): Promise<BrowserDevice> {
  if (wanted === "wasm") return wanted;
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (wanted && !adapter) throw new UsageError("this browser has no WebGPU");
  return wanted ?? (adapter && !adapter.info.isFallbackAdapter ? "webgpu" : "wasm");
}

async function clean(kind: "metal" | "sparse", name: string, model: URL, volume: BrowserVolume, options: MetalOptions) {
  const { threshold, onWarning } = options;
  checkThreshold(threshold);
  checkScale(options.scale);
  const device = await chosenDevice(options.device);
  const wasmUrl = new URL("./ort-wasm-simd-threaded.asyncify.wasm", import.meta.url).href;
  const setup = { device, wasmUrl, modelUrl: model.href };
  const cores = options.threads ?? Math.min(navigator.hardwareConcurrency, MOST_WORKERS[device]);
  const scan: Slices & Pick<Scan, "action"> = {
    placement: volume,
    action: volume.action,
    async read(i) {
      const source = volume.sources?.[i];
      return { values: volume.slices[i], padding: source ? source.padding : volume.padding, source };
    },
  };
  return withWorkers(cores, options.signal, async (run): Promise<Cleaned> => {
    const method: Method =
      kind === "metal"
        ? createMetalMethod(async () => (task) => run("metal", { setup, ...task }), {
            thresholdHu: threshold,
            hasFinder: true,
            onWarning,
          })
        : skipFullViewSeries(
            async () => (slice, padding) => run("sparse", { setup, slice, padding }),
            () =>
              onWarning?.(
                "No sparse-view streaks were detected, so the scan is unchanged. To correct it anyway, run `destreak sparse` with --views or --geometry.",
              ),
          );
    const { calibrated, pairs } = await planCorrection(scan, kind, method, { ...options, name: "", cores });
    const [tally, slices, masks]: [ChangeTally, Float32Array[], Cleaned["masks"]] = [new ChangeTally(), [], []];
    const deviations: (Float32Array | undefined)[] = [];
    for await (const [before, after] of pairs()) {
      const values = asStored(before, after.values, true);
      tally.add(before.values, values);
      slices.push(values);
      masks.push(after.implant);
      deviations.push(after.deviation);
    }
    const corrected = { ...volume, slices, action: `${kind} ${name}` };
    const uncertainty = createUncertaintyVolume(corrected, deviations);
    return { ...tally.change, calibrated, device, masks, uncertainty, volume: corrected };
  });
}

function createUncertaintyVolume(
  corrected: BrowserVolume,
  deviations: (Float32Array | undefined)[],
): BrowserVolume | undefined {
  if (!deviations.some(Boolean)) return undefined;
  // Unchanged slices share one array, as they are most of a scan.
  const zeros = new Float32Array(corrected.columns * corrected.rows);
  const slices = deviations.map((deviation) => deviation ?? zeros);
  return { ...corrected, slices, padding: undefined, sources: undefined, action: `${corrected.action} uncertainty` };
}
