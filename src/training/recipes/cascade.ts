import { z } from "zod";
import { rmsDifference } from "../../evaluation/metrics.ts";
import { detached, sqrt, square } from "../../nn/elementwise.ts";
import { mean, PIXELS } from "../../nn/reductions.ts";
import { input } from "../../nn/tensor.ts";
import { WATER_PER_MM } from "../../simulation/beam.ts";
import { reconstructIn } from "../../simulation/case.ts";
import { DENSE_VIEWS, paperSparseCases, placeImplants } from "../../simulation/paper-protocol.ts";
import { counted, lineIntegrals } from "../../simulation/sparse-scan.ts";
import { firstInputs, firstStage, heldToViews, MARGIN, type StageInputs } from "../../sparse/cascade.ts";
import { cascadeSchema, cascadeStage, STAGE_INPUTS } from "../../sparse/cascade-network.ts";
import { cascadeFromProjections, viewsOf } from "../../sparse/from-projections.ts";
import { blur } from "../../tomography/blur.ts";
import { fanScan, type Geometry, parallelScan } from "../../tomography/geometry.ts";
import { UsageError } from "../../volume/errors.ts";
import { AIR_HU, centred, FLOOR_HU, mapValues, type Slice, stacked } from "../../volume/image.ts";
import type { Random } from "../../volume/random.ts";
import { addScaled } from "../../volume/vectors.ts";
import { cropAround, pixelWhere } from "../crops.ts";
import { restored, type StoredSlice } from "../data.ts";
import type { Recipe } from "../recipe.ts";
import { settingsSchema } from "../settings.ts";

const share = z.number().min(0).max(1);
const viewCount = z.int().min(4).max(DENSE_VIEWS);
const schema = settingsSchema.extend({
  network: cascadeSchema,
  fewestViews: viewCount,
  mostViews: viewCount,
  /** Of cases. The rest have parallel beams. */
  fanShare: share,
  noisyShare: share,
  implantShare: share,
  /** Of crops: those of the first stage, and those without streaks, which are to pass unchanged. */
  firstShare: share,
  cleanShare: share,
});
type CascadeSettings = z.infer<typeof schema>;

export interface Case {
  clean: Slice;
  truth: Slice;
  sparse: Float32Array;
  /** With how far off the whole slice came out, by which a crop's error is judged. */
  stages: { inputs: StageInputs; errorHu: number }[];
}

const AIR_BELOW_HU = -900;
const CLEAN_ERROR_HU = 12;
const VALIDATION_VIEWS = [60, 120, 30, 60, 240, 60, 180, 40];

const cpu: CascadeSettings = {
  network: { widths: [32, 48, 64, 96] },
  normalisation: { centerHu: 0, unitHu: 1000 },
  fewestViews: 26,
  mostViews: 250,
  fanShare: 0.25,
  noisyShare: 0.22,
  implantShare: 0.05,
  firstShare: 0.25,
  cleanShare: 0.07,
  crop: 96,
  batch: 6,
  batchPerCore: true,
  augment: true,
  stepsPerCase: 30,
  casesKept: 64,
  rate: 8e-4,
  finalRate: 1e-5,
  decay: "linear",
  warmUpSteps: 200,
  adam: { beta1: 0.9, beta2: 0.99, clipNorm: 1, averaging: 0.997, orthogonal: true },
  validationSlices: 8,
};

/** A slice's full scan is the same whatever its sparse one is, and costs more. */
const fullScans = new WeakMap<StoredSlice, Slice>();

function inSquare(slice: Slice, margin: number): Slice {
  const size = Math.max(slice.rows, slice.columns) + 2 * margin;
  return { ...slice, ...centred(slice, size, size, AIR_HU) };
}

function addImplants({ rows: size, spacingMm, values }: Slice, random: Random): void {
  for (const { fill } of placeImplants({ size, spacingMm }, values, random)) {
    addScaled(values, random.logUniform(1500, 12000), fill);
  }
}

function drawGeometry({ rows: size, spacingMm }: Slice, settings: CascadeSettings, random: Random): Geometry {
  // Multiples of four keep the symmetry that makes a single slice quick.
  const views = 4 * Math.round(random.logUniform(settings.fewestViews, settings.mostViews) / 4);
  const sourceMm = size * spacingMm * random.uniform(1.1, 2.5);
  const geometry = random.chance(settings.fanShare)
    ? fanScan(size, spacingMm, views, sourceMm, 1, random.pick(["arc", "flat"] as const))
    : parallelScan(size, spacingMm, views);
  const step = (geometry.beam === "fan" ? 360 : 180) / views;
  return { ...geometry, angles: { start: random.pick([0, step / 2]), step, count: views } };
}

export const cascadeRecipe: Recipe<CascadeSettings, Case> = {
  schema,
  presets: { cpu },
  check({ metal }) {
    if (metal.length > 0) throw new UsageError("cascade learns from clean scans alone; leave out --metal");
  },
  sideMultiple: ({ network }) => 2 ** network.widths.length,

  model: (weights, size, { network, normalisation }) =>
    cascadeStage(weights, input("inputs", [1, STAGE_INPUTS.length, ...size]), network, normalisation),

  objectives(weights, shape, { network, normalisation }) {
    const inputs = input("inputs", shape.with(1, STAGE_INPUTS.length));
    const { output, nextDeviation } = cascadeStage(weights, inputs, network, normalisation);
    const usual = input("errorHu", [shape[0], 1, 1, 1]);
    const squaredError = square(output.minus(input("target", shape)));
    const error = mean(sqrt(mean(squaredError, PIXELS).plus(0.1)).over(usual));
    // e² / d + d is least where the deviation d is the RMS of the error e.
    const doubt = mean(detached(squaredError).over(nextDeviation).plus(nextDeviation).over(usual));
    return [{ weights, loss: error.plus(doubt.times(0.1)), terms: { error, doubt } }];
  },

  async makeCase({ clean: patients }, settings, random, currentModel) {
    const stored = random.pick(patients.flat());
    const clean = inSquare(restored(stored), MARGIN);
    const isPlain = !random.chance(settings.implantShare);
    if (!isPlain) addImplants(clean, random);
    const truth = (isPlain && fullScans.get(stored)) || paperSparseCases(clean, [2])[0].truth;
    if (isPlain) fullScans.set(stored, truth);
    const geometry = drawGeometry(clean, settings, random);
    const exact = lineIntegrals(clean, geometry);
    const sinogram = random.chance(settings.noisyShare) ? counted(exact, random.logUniform(3e4, 3e6), random) : exact;
    const [sparse] = reconstructIn(clean, geometry, [sinogram]);

    const network = await currentModel();
    const first = await firstStage(network, sparse);
    const stages = [first];
    await heldToViews(network, first, viewsOf(geometry, sinogram, WATER_PER_MM), (stage) => stages.push(stage));
    return {
      clean,
      truth,
      sparse: sparse.values,
      stages: stages.map(({ inputs, output }) => ({ inputs, errorHu: 2 + rmsDifference(output, truth.values) })),
    };
  },

  async example(drawCase, side, { augment, firstShare, cleanShare }, random) {
    const { clean, truth, sparse, stages } = await drawCase();
    // Streaks in air are easy, and half of a slice is air.
    const anywhere = random.chance(0.3);
    const anchor = pixelWhere(truth, (hu) => anywhere || hu > AIR_BELOW_HU, random);
    const crop = cropAround(truth, anchor, side / 6, side, augment, random);
    const example = (inputs: StageInputs, target: Float32Array, errorHu: number, cut = crop) => {
      const channels = STAGE_INPUTS.map((name) => {
        const input = inputs[name];
        return typeof input === "number" ? input : cut(input, name === "deviation" ? 1 : AIR_HU);
      });
      return { inputs: stacked(channels, side * side), target, errorHu: Float32Array.of(errorHu) };
    };

    const kind = random.uniform();
    if (kind >= firstShare + cleanShare) {
      const { inputs, errorHu } = stages[1 + random.index(stages.length - 1)];
      return example(inputs, crop(truth.values), errorHu);
    }
    // The first stage also meets other people's images: of softer kernels, and clipped.
    const sigma = random.chance(0.15) ? random.uniform(0.4, 1) : 0;
    const soft = (values: Float32Array) =>
      sigma > 0 ? blur({ rows: side, columns: side, values: crop(values) }, sigma) : crop(values);
    const floor = random.chance(0.25) ? FLOOR_HU : -Infinity;
    const target = soft((kind < cleanShare && random.chance(0.7) ? clean : truth).values);
    const image = kind < cleanShare ? target : mapValues(soft(sparse), (hu) => Math.max(floor, hu));
    return example(firstInputs(image), target, kind < cleanShare ? CLEAN_ERROR_HU : stages[0].errorHu, (as) => as);
  },

  metric: "sparse",
  validationCase: (clean, index) =>
    paperSparseCases(inSquare(clean, 0), [VALIDATION_VIEWS[index % VALIDATION_VIEWS.length]])[0],
  correct: (network, { artifact, geometry, projections }) =>
    cascadeFromProjections(network, artifact, { geometry, sinogram: projections, water: WATER_PER_MM }),
};
