import { type Runtime, sessionOf } from "../nn/runtime.ts";
import { InputError } from "../volume/errors.ts";

// ONNX Runtime reports to Microsoft unless told not to. It reads the process's own environment, which only the main
// thread can change, so this must run before any worker loads it.
process.env.ORT_DISABLE_TELEMETRY = "1";

/** ONNX Runtime's native kernels. `device` is passed through as its execution provider. */
export function nativeRuntime(device = "cpu", threads = 1): Runtime {
  return {
    device,
    async open(model) {
      // Loaded late: commands without a network should not wait for it.
      const { InferenceSession, Tensor } = await import("onnxruntime-node");
      const session = await InferenceSession.create(model, {
        executionProviders: [device],
        intraOpNumThreads: threads,
        logSeverityLevel: 4,
        // Vanishing gradients turn denormal, and arithmetic on those is a hundred times slower.
        extra: { session: { set_denormal_as_zero: "1" } },
      }).catch((cause: Error) => {
        const reason = cause.message.replace(/\s+/g, " ").trim();
        throw new InputError(`the network cannot run on device "${device}": ${reason}`, { cause });
      });
      return sessionOf(session, Tensor);
    },
  };
}
