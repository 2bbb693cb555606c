import { z } from "zod";
import { adamSchema } from "../nn/adam.ts";
import { normalisationSchema } from "../nn/model-file.ts";
import { UsageError } from "../volume/errors.ts";

const count = z.int().positive();

/** What every recipe has. Each adds its network and its losses. */
export const settingsSchema = z.strictObject({
  normalisation: normalisationSchema,
  /** The side of a training crop in pixels; 0 for whole slices. */
  crop: z.int().nonnegative(),
  /** Crops a step, on each worker. */
  batch: count,
  /** Whether each core takes a batch of its own. Otherwise the cores share one. */
  batchPerCore: z.boolean(),
  /** Flips and quarter turns. */
  augment: z.boolean(),
  /** A worker makes a fresh case this often, and draws its crops from the newest `casesKept`. */
  stepsPerCase: z.number().positive(),
  casesKept: count,
  rate: z.number().positive(),
  finalRate: z.number().positive(),
  decay: z.enum(["linear", "exponential"]),
  warmUpSteps: z.int().nonnegative(),
  adam: adamSchema,
  validationSlices: count,
  /** The library that runs training. Defaults to "onnxruntime"; "libtorch" keeps weights and samples on the device. */
  executor: z.enum(["onnxruntime", "libtorch"]).optional(),
});

export type Settings = z.infer<typeof settingsSchema> & { network: Record<string, unknown> };

/** `progress` runs from 0 to 1 over the run's budget, and `step` from 1. */
export function learningRate(
  { rate, finalRate, decay, warmUpSteps }: Settings,
  step: number,
  progress: number,
): number {
  const scheduled = decay === "linear" ? rate + (finalRate - rate) * progress : rate * (finalRate / rate) ** progress;
  return scheduled * Math.min(1, step / (warmUpSteps + 1));
}

/** `changes` are keyed by dotted path, such as "network.channels". */
export function changedSettings<S>(schema: z.ZodType<S>, base: S, changes: Record<string, unknown>): S {
  const settings = structuredClone(base) as Record<string, unknown>;
  for (const [path, value] of Object.entries(changes)) {
    let [holder, key] = [{ settings } as Record<string, unknown>, "settings"];
    for (const next of path.split(".")) {
      [holder, key] = [Object(holder[key]), next];
      if (!Object.hasOwn(holder, key)) throw new UsageError(`there is no setting "${path}"`);
    }
    holder[key] = value;
  }
  const { data, error } = schema.safeParse(settings);
  if (error) throw new UsageError(`setting ${error.issues[0].path.join(".")}: ${error.issues[0].message}`);
  return data;
}
