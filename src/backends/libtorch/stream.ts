import { setImmediate, setTimeout } from "node:timers/promises";
import { InputError } from "../../volume/errors.ts";
import type { Libtorch } from "./binding.ts";
import { bindChecked, bindReturning, loadLibrary } from "./library.ts";

export interface Recording {
  replay(): void;
  release(): void;
}

/** The queue that the calling thread's operators run on. */
export interface Stream {
  /** Resolves when the queued operators have finished. It yields to the event loop at least once. */
  waitUntilIdle(): Promise<void>;
  /**
   * Records the operators that `action` calls. It may run `action` once. `action` must not copy from or to the host,
   * and must write its results into tensors that exist already.
   */
  record(action: () => void): Recording;
  getFreeBytes(): number;
}

const DEVICE_INDEX = 0;
const CU_CTX_SCHED_BLOCKING_SYNC = 4;
const CU_STREAM_CAPTURE_MODE_RELAXED = 2;
const CUDA_ERROR_NOT_READY = 600;

/** Gives the calling thread a stream of its own. The GPU schedules a high-priority stream's kernels first. */
export function openStream(torch: Libtorch, isHighPriority: boolean): Stream {
  if (torch.device === "cuda") return openCudaStream(torch, isHighPriority);
  return {
    waitUntilIdle: () => setImmediate(),
    record: (action) => ({ replay: action, release() {} }),
    getFreeBytes: () => Infinity,
  };
}

function openCudaStream({ libraries: { backend } }: Libtorch, isHighPriority: boolean): Stream {
  const driver = loadLibrary("libcuda.so.1");
  const status = driver.func("cuInit", "int32", ["uint32"])(0);
  if (status !== 0) throw new InputError(`no CUDA device is available: cuInit returned ${status}`);
  // By default a thread spins while it waits for the GPU, which takes a core from the simulation. The status is
  // ignored, because only speed depends on it.
  driver.func("cuDevicePrimaryCtxSetFlags_v2", "int32", ["int32", "uint32"])(DEVICE_INDEX, CU_CTX_SCHED_BLOCKING_SYNC);

  const getPooledStream = bindReturning(backend, "torch_get_cuda_stream_from_pool", ["bool", "int32"]);
  const setCurrentStream = bindChecked(backend, "torch_set_current_cuda_stream", ["uint64", "int32"]);
  const queryStream = driver.func("cuStreamQuery", "int32", ["uint64"]);
  const synchronize = bindChecked(driver, "cuStreamSynchronize", ["uint64"]);
  const beginCapture = bindChecked(driver, "cuStreamBeginCapture_v2", ["uint64", "int32"]);
  const endCapture = bindReturning(driver, "cuStreamEndCapture", ["uint64"]);
  const instantiateGraph = bindChecked(driver, "cuGraphInstantiateWithFlags", ["void*", "uint64", "uint64"]);
  const launchGraph = bindChecked(driver, "cuGraphLaunch", ["uint64", "uint64"]);
  const destroyGraph = bindChecked(driver, "cuGraphDestroy", ["uint64"]);
  const destroyExecutable = bindChecked(driver, "cuGraphExecDestroy", ["uint64"]);
  const getMemoryInfo = bindChecked(driver, "cuMemGetInfo_v2", ["void*", "void*"]);

  const stream = getPooledStream(isHighPriority, DEVICE_INDEX);
  setCurrentStream(stream, DEVICE_INDEX);
  return {
    async waitUntilIdle() {
      await setImmediate();
      while (queryStream(stream) === CUDA_ERROR_NOT_READY) await setTimeout(1);
      synchronize(stream);
    },

    record(action) {
      // libtorch caches freed memory per stream. Nothing else allocates on this one, so the addresses of the
      // graph's intermediates stay reserved.
      const captureStream = getPooledStream(isHighPriority, DEVICE_INDEX);
      synchronize(stream);
      setCurrentStream(captureStream, DEVICE_INDEX);
      // cuDNN and cuBLAS initialise on first use, which cannot be captured.
      action();
      synchronize(captureStream);
      beginCapture(captureStream, CU_STREAM_CAPTURE_MODE_RELAXED);
      action();
      const graph = endCapture(captureStream);
      setCurrentStream(stream, DEVICE_INDEX);
      const executable = new BigUint64Array(1);
      instantiateGraph(executable, graph, 0);
      destroyGraph(graph);
      return { replay: () => launchGraph(executable[0], stream), release: () => destroyExecutable(executable[0]) };
    },

    getFreeBytes() {
      const [free, total] = [new BigUint64Array(1), new BigUint64Array(1)];
      getMemoryInfo(free, total);
      return Number(free[0]);
    },
  };
}
