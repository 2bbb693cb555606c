import { type Score, scoreSlice } from "../evaluation/metrics.ts";
import type { Network } from "../nn/model-file.ts";
import type { SimulatedCase } from "../simulation/case.ts";
import { type Image, withValues } from "../volume/image.ts";
import { Random } from "../volume/random.ts";
import { restored, spreadOver } from "./data.ts";
import { STREAMS } from "./random-streams.ts";
import { RECIPES } from "./recipes/index.ts";
import type { Plan } from "./replica.ts";

export interface ValidationResult {
  input: Score;
  output: Score;
  /** The input, the output and the truth. */
  images: Image[];
}

/** Scores models on the validation slices, and caches the cases that it simulates from them. */
export class Validator {
  private readonly validationCases = new Map<number, SimulatedCase>();

  constructor(private readonly plan: Plan) {}

  /** Runs `network` as users would on the validation slices numbered `indices`, then releases it. */
  async validate(network: Network, indices: number[]): Promise<ValidationResult[]> {
    const { plan } = this;
    const recipe = RECIPES[plan.method];
    const slices = spreadOver(plan.data.validation, plan.settings.validationSlices);
    const results = [];
    for (const index of indices) {
      // The run's seed plays no part, so that runs can be compared.
      const scene =
        this.validationCases.get(index) ??
        recipe.validationCase(restored(slices[index]), index, new Random(STREAMS.validation, index), plan.settings);
      this.validationCases.set(index, scene);
      const { artifact, truth, mask } = scene;
      const corrected = withValues(artifact, await recipe.correct(network, scene));
      const [input, output] = [artifact, corrected].map((image) => scoreSlice(recipe.metric, image, truth, mask));
      results.push({ input, output, images: [artifact, corrected, truth] });
    }
    await network.release();
    return results;
  }
}
