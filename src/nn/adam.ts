import { z } from "zod";
import { clip, sqrt, square } from "./elementwise.ts";
import { withOrthogonalKernels } from "./muon.ts";
import { compile, type Program, type Runtime } from "./runtime.ts";
import { elementCount, input, type Shape, scalar } from "./tensor.ts";

const decay = z.number().min(0).lt(1);

export const adamSchema = z.strictObject({
  beta1: decay,
  beta2: decay,
  /** A longer gradient is scaled down to this length; 0 leaves it alone. */
  clipNorm: z.number().nonnegative(),
  /** Decay of the running average of the weights; with 0 the average is the weights. */
  averaging: decay,
  /** Kernels take orthogonalised steps, as in Muon. */
  orthogonal: z.boolean().default(false),
});
export type AdamSettings = z.infer<typeof adamSchema>;

export const ADAM_VECTORS = ["weights", "average", "momentum", "variance"] as const;
export type AdamState = Record<(typeof ADAM_VECTORS)[number], Float32Array>;

export const ADAM_SCALARS = ["rate", "plainRate", "floor", "decay"] as const;

export function startingState(weights: Float32Array): AdamState {
  const zeros = () => new Float32Array(weights.length);
  return { weights, average: weights.slice(), momentum: zeros(), variance: zeros() };
}

/** The next state and the gradient's `norm`, from the inputs `ADAM_VECTORS`, `ADAM_SCALARS`, `gradient0` and so on. */
export function buildAdamGraph(shapes: Shape[], parts: number, settings: AdamSettings) {
  const { beta1, beta2, clipNorm, orthogonal } = settings;
  const size = shapes.reduce((sum, shape) => sum + elementCount(shape), 0);
  const vector = (name: string) => input(name, [size]);
  const number = (name: string) => input(name, [1]);

  const sum = Array.from({ length: parts }, (_, i) => vector(`gradient${i}`)).reduce((a, b) => a.plus(b));
  const norm = sqrt(square(sum).sum([0])).times(1 / parts);
  const shrink = clipNorm > 0 ? scalar(clipNorm).over(clip(norm, clipNorm, 1e30)) : scalar(1);
  const gradient = sum.times(shrink.times(1 / parts));

  const [oldMomentum, oldVariance] = [vector("momentum"), vector("variance")];
  const momentum = oldMomentum.times(beta1).plus(gradient.times(1 - beta1));
  const variance = oldVariance.times(beta2).plus(square(gradient).times(1 - beta2));
  const change = momentum.times(number("rate")).over(sqrt(variance).plus(number("floor")));
  const ahead = momentum.times(beta1).plus(gradient.times(1 - beta1));
  const weights = vector("weights").minus(
    orthogonal ? withOrthogonalKernels(change, ahead, number("plainRate"), shapes) : change,
  );
  const average = weights.plus(vector("average").minus(weights).times(number("decay")));
  return { weights, average, momentum, variance, norm };
}

/** The graph's scalar inputs for step number `step`, counted from 1. */
export function getAdamScalars(
  { beta1, beta2, averaging }: AdamSettings,
  step: number,
  rate: number,
): Record<(typeof ADAM_SCALARS)[number], number> {
  // Both bias corrections are folded into the rate and the floor.
  const varianceBias = Math.sqrt(1 - beta2 ** step);
  return {
    rate: (rate * varianceBias) / (1 - beta1 ** step),
    plainRate: rate,
    floor: 1e-8 * varianceBias,
    // A young average forgets faster, or it would hold on to the starting weights.
    decay: Math.min(averaging, step / (step + 9)),
  };
}

/** Adam (Kingma and Ba, 2015) on one vector of weights, as a graph. */
export class Adam {
  private constructor(
    private readonly program: Program,
    private readonly settings: AdamSettings,
  ) {}

  /** The vector holds weights of these `shapes`. Each step takes the mean of `parts` gradients, one from each worker. */
  static async create(runtime: Runtime, shapes: Shape[], parts: number, settings: AdamSettings): Promise<Adam> {
    return new Adam(await compile(runtime, buildAdamGraph(shapes, parts, settings)), settings);
  }

  /** The state after step number `step`, counted from 1, and the length of the gradient before clipping. */
  async step(state: AdamState, gradients: Float32Array[], step: number, rate: number) {
    const scalars = getAdamScalars(this.settings, step, rate);
    const { norm, ...next } = await this.program.run({
      ...state,
      ...Object.fromEntries(gradients.map((gradient, i) => [`gradient${i}`, gradient])),
      ...Object.fromEntries(ADAM_SCALARS.map((name) => [name, Float32Array.of(scalars[name])])),
    });
    return { state: next as AdamState, norm: norm[0] };
  }

  release(): Promise<void> {
    return this.program.release();
  }
}
