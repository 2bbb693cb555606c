import type { Device } from "../backends/libtorch/binding.ts";
import { DeviceTrainer } from "../backends/libtorch/trainer.ts";
import type { Checkpoint } from "../training/checkpoint.ts";
import type { Workplace } from "../training/loop.ts";
import type { Plan } from "../training/replica.ts";
import { createReplicaTrainer, type Trainer } from "../training/trainer.ts";
import { nativeRuntime } from "./onnx-runtime.ts";
import { Pool } from "./pool.ts";
import type * as replicaTasks from "./workers/replica.ts";
import type * as samplerTasks from "./workers/sampler.ts";

/** A run's worker threads. */
export interface TrainingWorkers {
  validators: Workplace["validators"];
  createTrainer(start: Checkpoint): Trainer | Promise<Trainer>;
  pools: { close(): Promise<void> }[];
}

const SINGLE_THREAD = { minThreads: 1, maxThreads: 1 };

export function startTrainingWorkers(plan: Plan, device: string, coreCount: number): TrainingWorkers {
  return plan.settings.executor === "libtorch"
    ? startSamplers(plan, device as Device, coreCount)
    : startReplicas(plan, device, coreCount);
}

function startReplicas(plan: Plan, device: string, coreCount: number): TrainingWorkers {
  const count = plan.settings.batchPerCore && device === "cpu" ? coreCount : 1;
  const pools = Array.from({ length: count }, (_, rank) => {
    const workerData: replicaTasks.ReplicaSetup = { plan, rank, device, threads: coreCount / count };
    return new Pool<typeof replicaTasks>("replica", { ...SINGLE_THREAD, workerData });
  });
  const replicas = pools.map((pool) => ({
    step: (...task: Parameters<typeof replicaTasks.step>[0]) => pool.run("step", task),
    validate: (...task: Parameters<typeof replicaTasks.validate>[0]) => pool.run("validate", task),
  }));
  const createTrainer = ({ states }: Checkpoint) => createReplicaTrainer(plan, states, replicas, nativeRuntime());
  return { validators: replicas, createTrainer, pools };
}

function startSamplers(plan: Plan, device: Device, coreCount: number): TrainingWorkers {
  // With a GPU, the main thread mostly sleeps.
  const count = device === "cuda" ? coreCount : Math.max(1, coreCount - 1);
  const workerData: samplerTasks.SamplerSetup = { plan, device };
  const pools = Array.from(
    { length: count },
    () => new Pool<typeof samplerTasks>("sampler", { ...SINGLE_THREAD, workerData }),
  );
  const samplers = pools.map((pool) => ({
    createSample: (request: Parameters<typeof samplerTasks.createSample>[0]) => pool.run("createSample", request),
    validate: (...task: Parameters<typeof samplerTasks.validate>[0]) => pool.run("validate", task),
  }));
  return { validators: samplers, createTrainer: (start) => new DeviceTrainer(plan, start, device, samplers), pools };
}
