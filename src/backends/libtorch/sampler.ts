import { createNetwork, type Model, type Network } from "../../nn/model-file.ts";
import { readOnnx } from "../../nn/onnx.ts";
import { Parameters } from "../../nn/parameters.ts";
import { ANY } from "../../nn/tensor.ts";
import { getModelFacts } from "../../training/model-export.ts";
import { STREAMS } from "../../training/random-streams.ts";
import type { PlanarSample } from "../../training/recipe.ts";
import { RECIPES } from "../../training/recipes/index.ts";
import type { Plan } from "../../training/replica.ts";
import { type ValidationResult, Validator } from "../../training/validator.ts";
import { Random } from "../../volume/random.ts";
import { type Device, Libtorch } from "./binding.ts";
import { DeviceModel } from "./network.ts";
import type { DeviceTensors } from "./program.ts";
import { type DeviceSample, uploadSample } from "./sample-cache.ts";
import { openStream } from "./stream.ts";

export interface SampleRequest {
  /** With the run's seed, these determine the sample. */
  startStep: number;
  index: number;
  /** The trainer updates these in place, so every network call sees recent values. */
  weights: DeviceTensors;
}

/** The work of one worker thread: it simulates samples and validates, and runs their networks on the device. */
export class Sampler {
  private readonly torch: Libtorch;
  private readonly parameters = new Parameters();
  private readonly model: DeviceModel;
  private readonly validator: Validator;

  constructor(
    private readonly plan: Plan,
    device: Device,
  ) {
    this.torch = new Libtorch(device);
    openStream(this.torch, true);
    this.model = new DeviceModel(this.torch, RECIPES[plan.method].model(this.parameters, [ANY, ANY], plan.settings));
    this.validator = new Validator(plan);
  }

  /** The caller owns the sample's planes. */
  async createSample({ startStep, index, weights }: SampleRequest): Promise<DeviceSample> {
    const { method, data, settings, seed } = this.plan;
    const random = new Random(STREAMS.cases, seed, startStep, index);
    const getNetwork = async () => this.createNetwork(weights, []);
    const sample = (await RECIPES[method].makeCase(data, settings, random, getNetwork)) as PlanarSample;
    return uploadSample(this.torch, sample);
  }

  async validate({ bytes }: Omit<Model, "weights">, indices: number[]): Promise<ValidationResult[]> {
    const stored = readOnnx(bytes)?.weights ?? {};
    const entries = this.parameters.layout.map(({ name, shape }) => [name, this.torch.upload(stored[name], shape)]);
    const weights: DeviceTensors = Object.fromEntries(entries);
    return this.validator.validate(this.createNetwork(weights, Object.values(weights)), indices);
  }

  private createNetwork(weights: DeviceTensors, ownedHandles: bigint[]): Network {
    const release = async () => {
      for (const handle of ownedHandles) this.torch.free(handle);
    };
    return createNetwork({ run: this.model.createRunner(weights), release }, getModelFacts(this.plan, {}));
  }
}
