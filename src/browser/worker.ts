import { correctMetal, type SliceFacts } from "../metal/correct.ts";
import { type Network, openNetwork, readModel } from "../nn/model-file.ts";
import { jawPhantom, jawWithFillings } from "../simulation/jaw-phantom.ts";
import { paperSparseCases } from "../simulation/paper-protocol.ts";
import { correctSparse } from "../sparse/correct.ts";
import type { Slice } from "../volume/image.ts";
import { Random } from "../volume/random.ts";
import { type BrowserDevice, webRuntime } from "./runtime.ts";

/** A worker serves one job, so it opens one network. */
export interface Setup {
  modelUrl: string;
  wasmUrl: string;
  device: BrowserDevice;
}

type SliceTask = { setup: Setup; slice: Slice } & Pick<SliceFacts, "padding" | "mask" | "candidates">;

let opened: Promise<Network> | undefined;

function networkFor(method: string, { modelUrl, wasmUrl, device }: Setup): Promise<Network> {
  opened ??= (async () => {
    const response = await fetch(modelUrl);
    if (!response.ok) throw new Error(`the model could not be loaded (HTTP ${response.status})`);
    return openNetwork(webRuntime(device, wasmUrl), readModel(new Uint8Array(await response.arrayBuffer()), method));
  })();
  return opened;
}

const tasks = {
  metal: async ({ setup, slice, ...facts }: SliceTask) =>
    correctMetal({ method: "guided", network: await networkFor("guided", setup) }, slice, facts),
  sparse: async ({ setup, slice, padding }: SliceTask) =>
    correctSparse(await networkFor("cascade", setup), slice, { padding }),
  phantom(kind: "metal" | "sparse"): Slice[] {
    if (kind === "sparse") return paperSparseCases(jawPhantom(), [40, 60, 120]).map(({ artifact }) => artifact);
    const { artifact, truth } = jawWithFillings(new Random(0));
    return [truth, artifact, truth];
  },
};

export type Tasks = typeof tasks;

addEventListener("message", async ({ data: { name, argument } }) => {
  try {
    postMessage({ result: await tasks[name as keyof Tasks](argument) });
  } catch (error) {
    postMessage({
      error: error instanceof Error ? error.message : "the network failed; it may have run out of memory",
    });
  }
});
