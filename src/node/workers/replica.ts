import { workerData } from "piscina";
import { type Plan, Replica } from "../../training/replica.ts";
import { nativeRuntime } from "../onnx-runtime.ts";

export interface ReplicaSetup {
  plan: Plan;
  rank: number;
  device: string;
  threads: number;
}

const { plan, rank, device, threads }: ReplicaSetup = workerData;
const replica = new Replica(nativeRuntime(device, threads), plan, rank);

export const step = (task: Parameters<Replica["step"]>) => replica.step(...task);
export const validate = (task: Parameters<Replica["validate"]>) => replica.validate(...task);
