import { type Model, type ModelFacts, writeStored } from "../nn/model-file.ts";
import { type Arrays, Parameters } from "../nn/parameters.ts";
import { ANY } from "../nn/tensor.ts";
import { RECIPES } from "./recipes/index.ts";
import type { Plan } from "./replica.ts";

type ModelPlan = Pick<Plan, "method" | "settings">;

export function getModelFacts({ method, settings }: ModelPlan, training: Record<string, unknown>): ModelFacts {
  const { network, normalisation, ...rest } = settings;
  return { method, network, normalisation, training: { ...training, settings: rest } };
}

/** The file that users run: the recipe's model at any image size, with `weights` as constants. */
export function exportModel(plan: ModelPlan, weights: Arrays, training: Record<string, unknown>): Model {
  const outputs = RECIPES[plan.method].model(new Parameters(), [ANY, ANY], plan.settings);
  const facts = getModelFacts(plan, training);
  return { facts, weights, bytes: writeStored("model", facts, outputs, weights) };
}
