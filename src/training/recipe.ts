import type { z } from "zod";
import type { Metric } from "../evaluation/metrics.ts";
import type { Network } from "../nn/model-file.ts";
import type { Arrays, Parameters } from "../nn/parameters.ts";
import type { Shape, Tensor } from "../nn/tensor.ts";
import type { SimulatedCase } from "../simulation/case.ts";
import type { Slice } from "../volume/image.ts";
import type { Random } from "../volume/random.ts";
import type { CropWindow } from "./crops.ts";
import type { TrainingData } from "./data.ts";
import type { Settings } from "./settings.ts";

/** A loss, and the weights that lower it. Each objective has an optimiser of its own. */
export interface Objective {
  weights: Parameters;
  loss: Tensor;
  /** Multiplies the learning rate. */
  pace?: number;
  /** What is logged, by name. */
  terms: Record<string, Tensor>;
}

/** A simulated sample whose images can be cached on a device. */
export interface PlanarSample {
  rows: number;
  columns: number;
  planes: Float32Array[];
}

/** For each input of the training graph, the planes that are its channels and the window to cut from them. */
export type CropPlan = Record<string, { planeIndices: number[]; window: CropWindow }>;

/** All that the one training loop needs to know of a method. A `Case` is whole slices, costly to make and reused. */
export interface Recipe<S extends Settings = Settings, Case = unknown> {
  schema: z.ZodType<S>;
  /** `cpu` is the default. */
  presets: Record<string, S> & { cpu: S };
  /** Throws if the data or the settings cannot train this method. */
  check(data: TrainingData, settings: S): void;
  /** What a crop's side must be a multiple of. */
  sideMultiple(settings: S): number;

  /** The outputs of the model file, for images of this many rows and columns. */
  model(weights: Parameters, size: Shape, settings: S): Record<string, Tensor>;
  /** `shape` is that of a batch of crops. The inputs are named as in `example`. */
  objectives(weights: Parameters, shape: Shape, settings: S): Objective[];

  /** `currentModel` is the model as trained so far, for a method that feeds on its own output. */
  makeCase(data: TrainingData, settings: S, random: Random, currentModel: () => Promise<Network>): Case | Promise<Case>;
  example(drawCase: () => Promise<Case>, side: number, settings: S, random: Random): Promise<Arrays>;
  /** For a `Case` that is a `PlanarSample`: what `example` cuts, chosen without reading the planes. */
  planCrops?(sample: Omit<Case, "planes">, side: number, settings: S, random: Random): CropPlan;

  metric: Metric;
  validationCase(clean: Slice, index: number, random: Random, settings: S): SimulatedCase;
  /** The method as users get it, on the case's artifact. */
  correct(network: Network, scan: SimulatedCase): Promise<Float32Array>;
}
