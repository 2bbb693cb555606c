import { workerData } from "piscina";
import type { Device } from "../../backends/libtorch/binding.ts";
import { type SampleRequest, Sampler } from "../../backends/libtorch/sampler.ts";
import type { Plan } from "../../training/replica.ts";

export interface SamplerSetup {
  plan: Plan;
  device: Device;
}

const { plan, device }: SamplerSetup = workerData;
let sampler: Sampler | undefined;

/** Created by the first task, so that no worker uses the device while the trainer records its step. */
function getSampler(): Sampler {
  sampler ??= new Sampler(plan, device);
  return sampler;
}

export const createSample = (request: SampleRequest) => getSampler().createSample(request);
export const validate = (task: Parameters<Sampler["validate"]>) => getSampler().validate(...task);
