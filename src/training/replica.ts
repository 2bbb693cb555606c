import { type GradientRules, gradients } from "../nn/gradients.ts";
import { type Model, type Network, openNetwork } from "../nn/model-file.ts";
import { type Arrays, Parameters } from "../nn/parameters.ts";
import { concat } from "../nn/rearrange.ts";
import { compile, type Program, type Runtime } from "../nn/runtime.ts";
import { elementCount, type Tensor } from "../nn/tensor.ts";
import { Random } from "../volume/random.ts";
import type { TrainingData } from "./data.ts";
import { exportModel } from "./model-export.ts";
import { STREAMS } from "./random-streams.ts";
import type { Objective, Recipe } from "./recipe.ts";
import { RECIPES, type TrainableMethod } from "./recipes/index.ts";
import type { Settings } from "./settings.ts";
import { type ValidationResult, Validator } from "./validator.ts";

/** What a run is, apart from how far it has come. */
export interface Plan {
  method: TrainableMethod;
  settings: Settings;
  seed: number;
  data: TrainingData;
}

export interface StepResult {
  /** One vector for each objective. */
  gradients: Float32Array[];
  losses: Record<string, number>;
}

/** Workers wait for each other at every step, so they all make new cases at the same one, and enough to even out. */
const CASES_AT_ONCE = 8;
const MODEL_REFRESH_STEPS = 100;

/** The training graph's losses, at the crop size that the plan calls for. */
export function trace({ method, settings, data }: Plan): { objectives: Objective[]; side: number } {
  const recipe = RECIPES[method];
  const slices = [...data.clean.flat(), ...data.metal];
  const wanted = settings.crop || slices.reduce((side, { rows, columns }) => Math.max(side, rows, columns), 0);
  const multiple = recipe.sideMultiple(settings);
  const side = Math.ceil(wanted / multiple) * multiple;
  return { objectives: recipe.objectives(new Parameters(), [settings.batch, 1, side, side], settings), side };
}

export function getLossNames(objectives: Objective[]): string[] {
  return ["loss", ...objectives.flatMap(({ terms }) => Object.keys(terms))];
}

/** Gives the first objective's `loss`, every term by name, and each objective's gradient as one vector. */
export function buildGradientGraph(objectives: Objective[], rules?: GradientRules): Record<string, Tensor> {
  const outputs = objectives.map(({ weights, loss, terms }, i) => {
    const parts = gradients(loss, weights.tensors, rules).map((part) => part.reshape([elementCount(part.shape)]));
    return { ...terms, [`gradient${i}`]: concat(parts, 0) };
  });
  return Object.assign({ loss: objectives[0].loss }, ...outputs);
}

export function compileGradients(runtime: Runtime, objectives: Objective[]): Promise<Program> {
  return compile(runtime, buildGradientGraph(objectives));
}

/**
 * One worker's share of training: it makes cases, and computes gradients and validation scores. What it draws
 * depends only on the seed, its rank and the step, so a resumed run sees the same cases.
 */
export class Replica {
  private readonly recipe: Recipe;
  private readonly traced: ReturnType<typeof trace>;
  private program: Program | undefined;
  private current: { step: number; network: Network } | undefined;
  private readonly cases = new Map<number, unknown>();
  private readonly validator: Validator;

  constructor(
    private readonly runtime: Runtime,
    private readonly plan: Plan,
    private readonly rank: number,
  ) {
    this.recipe = RECIPES[plan.method];
    this.traced = trace(plan);
    this.validator = new Validator(plan);
  }

  async step(step: number, weights: Float32Array[]): Promise<StepResult> {
    const { objectives } = this.traced;
    this.program ??= await compileGradients(this.runtime, objectives);
    const named: Arrays = Object.assign({}, ...objectives.map((objective, i) => objective.weights.unpack(weights[i])));
    const results = await this.program.run({ ...named, ...(await this.batch(step, named)) });
    return {
      gradients: objectives.map((_, i) => results[`gradient${i}`]),
      losses: Object.fromEntries(getLossNames(objectives).map((name) => [name, results[name][0]])),
    };
  }

  /** Runs the model as users would, on the validation slices numbered `indices`. */
  async validate(model: Omit<Model, "weights">, indices: number[]): Promise<ValidationResult[]> {
    return this.validator.validate(await openNetwork(this.runtime, model), indices);
  }

  private async currentModel(step: number, weights: Arrays): Promise<Network> {
    if (!this.current || step >= this.current.step + MODEL_REFRESH_STEPS) {
      await this.current?.network.release();
      this.current = { step, network: await openNetwork(this.runtime, exportModel(this.plan, weights, {})) };
    }
    return this.current.network;
  }

  private async batch(step: number, weights: Arrays): Promise<Arrays> {
    const { settings, seed, data } = this.plan;
    const end = CASES_AT_ONCE * (1 + Math.floor(step / (CASES_AT_ONCE * settings.stepsPerCase)));
    const start = Math.max(0, end - settings.casesKept);
    for (const index of this.cases.keys()) if (index < start) this.cases.delete(index);
    const caseAt = async (index: number) => {
      if (!this.cases.has(index)) {
        const stream = new Random(STREAMS.cases, seed, this.rank, index);
        this.cases.set(
          index,
          await this.recipe.makeCase(data, settings, stream, () => this.currentModel(step, weights)),
        );
      }
      return this.cases.get(index);
    };
    for (let index = Math.max(start, end - CASES_AT_ONCE); index < end; index++) await caseAt(index);

    const random = new Random(STREAMS.examples, seed, this.rank, step);
    const drawCase = () => caseAt(start + random.index(end - start));
    const batch: Arrays = {};
    for (let i = 0; i < settings.batch; i++) {
      for (const [name, values] of Object.entries(
        await this.recipe.example(drawCase, this.traced.side, settings, random),
      )) {
        batch[name] ??= new Float32Array(settings.batch * values.length);
        batch[name].set(values, i * values.length);
      }
    }
    return batch;
  }
}
