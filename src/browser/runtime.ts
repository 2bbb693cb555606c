import { env, InferenceSession, Tensor } from "onnxruntime-web/webgpu";
import { type Runtime, sessionOf } from "../nn/runtime.ts";

export type BrowserDevice = "webgpu" | "wasm";

/** ONNX Runtime in a worker. Each has one thread, so that a page needs no special headers. */
export function webRuntime(device: BrowserDevice, wasmUrl: string): Runtime {
  Object.assign(env.wasm, { numThreads: 1, wasmPaths: { wasm: wasmUrl } });
  return {
    device,
    async open(model) {
      const session = await InferenceSession.create(model, { executionProviders: [device], logSeverityLevel: 3 });
      return sessionOf(session, Tensor);
    },
  };
}
