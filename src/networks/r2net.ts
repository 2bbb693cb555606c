import { z } from "zod";
import { leakyRelu, relu, sigmoid, tanh } from "../nn/elementwise.ts";
import { conv, dense } from "../nn/layers.ts";
import type { Parameters } from "../nn/parameters.ts";
import { depthToSpace, spaceToDepth, split } from "../nn/rearrange.ts";
import { mean, PIXELS } from "../nn/reductions.ts";
import { type Tensor, total } from "../nn/tensor.ts";
import { detailGainSchema, withDetail } from "./detail.ts";

const count = z.int().positive();

export const r2netSchema = z.strictObject({
  channels: count,
  /** M: how often the transformer is applied within a stage. */
  recursions: count,
  /** N: how many stages refine the estimate. */
  stages: count,
  /** Blocks of this many pixels a side enter as channels. The paper has 1; 2 sees twice as far at the same cost. */
  fold: count,
  detailGain: detailGainSchema,
});
export type R2NetShape = z.infer<typeof r2netSchema>;

const DILATIONS = [1, 2, 4, 8];
const SQUEEZED_CHANNELS = 6;

/** H in Eq. 5: what each recurrent unit put out in the stage before. */
type States = Map<string, Tensor>;

/** Eqs. 4 to 7. Each stage's estimate of the streaks in `image`; the last is the answer. */
export function r2net(weights: Parameters, image: Tensor, shape: R2NetShape): Tensor[] {
  const states: States = new Map();
  const residuals: Tensor[] = [];
  let estimate = image;
  for (let stage = 0; stage < shape.stages; stage++) {
    const residual = baseModel(weights, estimate, states, shape);
    residuals.push(residual);
    estimate = image.minus(residual);
  }
  return residuals;
}

/** Section 2.2: the encoder E, the recursive transformer T, and the decoder D with its shared reconstructor R. */
function baseModel(weights: Parameters, image: Tensor, states: States, shape: R2NetShape): Tensor {
  const { channels, recursions, fold } = shape;
  // Recursions share a unit's weights, but each keeps a state of its own.
  const unit = (name: string, recursion: number, x: Tensor, dilation = 1) => {
    const key = `${name}/${recursion}`;
    const output = recurrentUnit(weights.scope(name), x, states.get(key), channels, dilation);
    states.set(key, output);
    return output;
  };

  let features = unit("encoder", 0, spaceToDepth(withDetail(image, shape.detailGain), fold));
  const predictions: Tensor[] = [];
  for (let recursion = 0; recursion < recursions; recursion++) {
    const layers: Tensor[] = [];
    for (const dilation of DILATIONS) {
      layers.push(unit(`transformer${dilation}`, recursion, layers.at(-1) ?? features, dilation));
    }
    features = total(layers);
    const share = weights.get(`share${recursion}`, [1], () => 1 / recursions);
    predictions.push(unit("reconstructor", recursion, features).times(share));
  }
  const decoded = leakyRelu(conv(weights.scope("decoder"), total(predictions), channels));
  return depthToSpace(dense(weights.scope("output"), decoded, fold * fold, 0), fold);
}

/** Fig. 2(a): a convolutional GRU, then squeeze-and-excitation. */
function recurrentUnit(weights: Parameters, x: Tensor, state: Tensor | undefined, channels: number, dilation: number) {
  return leakyRelu(squeezeAndExcite(weights, convGru(weights, x, state, channels, dilation)));
}

function convGru(weights: Parameters, x: Tensor, state: Tensor | undefined, channels: number, dilation: number) {
  const gates = conv(weights.scope("input"), x, 3 * channels, { dilation, gain: 2 });
  const [update, candidate, reset] = split(gates, [channels, channels, channels]);
  if (!state) return sigmoid(update).times(tanh(candidate));

  const stateGates = conv(weights.scope("state"), state, 2 * channels, { bias: false });
  const [stateUpdate, stateReset] = split(stateGates, [channels, channels]);
  const remembered = sigmoid(reset.plus(stateReset)).times(state);
  const proposal = tanh(candidate.plus(conv(weights.scope("memory"), remembered, channels, { bias: false })));
  return state.plus(sigmoid(update.plus(stateUpdate)).times(proposal.minus(state)));
}

/** Weighs each channel, that is each kind of streak, by its alpha of Eq. 2. */
function squeezeAndExcite(weights: Parameters, x: Tensor): Tensor {
  const squeezed = relu(dense(weights.scope("squeeze"), mean(x, PIXELS), SQUEEZED_CHANNELS));
  // Starting nearly open: half-shut gates in a chain of 15 units would leave the late ones no signal.
  return x.times(sigmoid(dense(weights.scope("excite"), squeezed, x.shape[1]).plus(2)));
}
