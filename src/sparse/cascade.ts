import type { Network } from "../nn/model-file.ts";
import { type Geometry, pitchAtAxisMm, viewCount } from "../tomography/geometry.ts";
import { clamp, flipped, type Image } from "../volume/image.ts";
import { addScaled, scaled, sum } from "../volume/vectors.ts";
import { STAGE_INPUTS } from "./cascade-network.ts";
import { Consistency, type Views } from "./consistency.ts";

/** What the network is given. A number stands for an image of that one value. */
export type StageInputs = Record<(typeof STAGE_INPUTS)[number], Float32Array | number>;

export interface Stage {
  inputs: StageInputs;
  output: Float32Array;
  deviation: Float32Array;
}

const ITERATIONS = 2;
/** Each turn starts this share of the last one's progress further on. */
const MOMENTUM = 0.2;
const FLIPS = [
  [false, false],
  [true, true],
  [false, true],
  [true, false],
];
const FIRST_DEVIATION_HU = 50;
/** A pixel that is in doubt draws error to itself, which would raise the doubt without end. */
const MOST_DEVIATION_HU = 400;
/** Pixels added to each side of the grid. A reconstruction blurs what touches its edge past it. */
export const MARGIN = 8;

export function firstInputs(values: Float32Array): StageInputs {
  return { consistent: values, estimate: values, deviation: FIRST_DEVIATION_HU, sparsity: 0, noise: 0 };
}

/** Each `turn` shows the network another mirror image, so that it does not repeat its own mistakes. */
async function runStage(network: Network, { rows, columns }: Image, inputs: StageInputs, turn = 0): Promise<Stage> {
  const [flipRows, flipColumns] = FLIPS[turn % FLIPS.length];
  const mirror = (values: Float32Array) => flipped({ rows, columns, values }, flipRows, flipColumns);
  const channels = STAGE_INPUTS.map((name) => {
    const input = inputs[name];
    return {
      rows,
      columns,
      values: typeof input === "number" ? new Float32Array(rows * columns).fill(input) : mirror(input),
    };
  });
  const { output, nextDeviation } = await network.runAll({ inputs: channels });
  const deviation = mirror(nextDeviation);
  for (let i = 0; i < deviation.length; i++) deviation[i] = Math.min(deviation[i], MOST_DEVIATION_HU);
  return { inputs, output: mirror(output), deviation };
}

/** The network alone. */
export function firstStage(network: Network, image: Image): Promise<Stage> {
  return runStage(network, image, firstInputs(image.values));
}

/**
 * Goes on from the first stage, on the views' square grid, by turns of consistency and the network. The views have the
 * last word, so the result holds nothing that they contradict.
 */
export async function heldToViews(
  network: Network,
  first: Omit<Stage, "inputs">,
  views: Views,
  onStage?: (stage: Stage) => void,
): Promise<Image> {
  const { geometry, variances } = views;
  const { size } = geometry.image;
  const count = viewCount(geometry);
  const consistency = new Consistency(views);
  // About the noise of their FBP.
  const meanVariance = sum(variances) / views.rays.length;
  const noiseHu = Math.sqrt(meanVariance / count) / Math.abs(pitchAtAxisMm(geometry));
  const facts = { sparsity: Math.sqrt(size / count) / 3, noise: Math.sqrt(noiseHu) / 8 };
  const square = (values: Float32Array) => ({ rows: size, columns: size, values });

  let { output, deviation } = first;
  let before = output;
  // With more views, each turn costs more and fewer are needed.
  const turns = clamp(Math.round(size / count / 3), 2, 6);
  for (let turn = 1; turn <= turns; turn++) {
    const estimate = addScaled(scaled(output, 1 + MOMENTUM), -MOMENTUM, before);
    const consistent = consistency.apply(estimate, deviation, ITERATIONS);
    const stage = await runStage(network, square(estimate), { consistent, estimate, deviation, ...facts }, turn);
    onStage?.(stage);
    [before, output, deviation] = [output, stage.output, stage.deviation];
  }
  return square(consistency.apply(output, deviation, ITERATIONS));
}

export function widened(geometry: Geometry, margin: number): Geometry {
  return { ...geometry, image: { ...geometry.image, size: geometry.image.size + 2 * margin } } as Geometry;
}
