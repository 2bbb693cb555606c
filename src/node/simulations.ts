import { WATER_PER_MM } from "../simulation/beam.ts";
import { framed, type SimulatedCase } from "../simulation/case.ts";
import { coneScan, noiseFreeViews, viewsWithMetal } from "../simulation/cone-beam.ts";
import { DENSE_VIEWS, viewSubset } from "../simulation/paper-protocol.ts";
import { drawScanner } from "../simulation/wide-scanner.ts";
import { type Geometry, viewCount } from "../tomography/geometry.ts";
import { type Slice, toHounsfield } from "../volume/image.ts";
import { Random } from "../volume/random.ts";
import { type JobOptions, mapOnWorkers } from "./pool.ts";
import { fbp, project } from "./tomography.ts";

export interface SimulationOrder extends JobOptions {
  kind: "metal" | "sparse";
  protocol: "paper" | "wide";
  seed: number;
  views: number;
  photons?: number;
  oversample?: number;
}

export interface SimulatedScan {
  geometry: Geometry;
  artifact: Slice[];
  truth: Slice[];
  masks?: Float32Array[];
  /** For each view, [row, bin]. */
  views: Float32Array[];
}

/** The pixel size joins the seed, or each file of a corpus would get the same scanner and the same first implant. */
const keysFor = (seed: number, [{ spacingMm }]: Slice[]) => [seed, Math.round(1000 * spacingMm)];

/** Each slice is its own case. */
export async function simulateSlices(
  clean: Slice[],
  sliceSpacingMm: number,
  order: SimulationOrder,
): Promise<SimulatedScan> {
  const { views, photons, oversample } = order;
  const keys = keysFor(order.seed, clean);
  const scanner = order.protocol === "wide" ? drawScanner(clean[0], new Random(...keys)) : undefined;
  const cases: SimulatedCase[] =
    order.kind === "metal"
      ? await mapOnWorkers(
          "simulateMetal",
          clean.map((slice, index) => ({ slice, keys: [...keys, index], scanner })),
          order,
        )
      : await mapOnWorkers(
          "simulateSparse",
          clean.map((slice, index) => ({ slice, keys: [...keys, index], views, photons, oversample })),
          order,
        );
  const [{ geometry }] = cases;
  const { bins } = geometry.detector;
  return {
    geometry: { ...geometry, detector: { ...geometry.detector, rowSpacing: sliceSpacingMm } } as Geometry,
    artifact: cases.map(({ artifact }) => artifact),
    truth: cases.map(({ truth }) => truth),
    masks: order.kind === "metal" ? cases.map(({ mask }) => new Float32Array(mask ?? [])) : undefined,
    views: Array.from({ length: viewCount(geometry) }, (_, view) => {
      const frame = new Float32Array(cases.length * bins);
      for (const [row, { projections }] of cases.entries()) {
        frame.set(projections.subarray(view * bins, (view + 1) * bins), row * bins);
      }
      return frame;
    }),
  };
}

export async function simulateCone(
  clean: Slice[],
  sliceSpacingMm: number,
  order: SimulationOrder,
): Promise<SimulatedScan> {
  const dense = coneScan(clean, sliceSpacingMm, DENSE_VIEWS);
  const forward = (slices: Float32Array[]) => project(dense, slices, order);
  const images = async (geometry: Geometry, views: Float32Array[]) =>
    (await fbp(geometry, views, order)).map((values) => framed(clean[0], toHounsfield(values, WATER_PER_MM)));
  if (order.kind === "metal") {
    const { withMetal, metalFree, mask } = await viewsWithMetal(
      clean,
      forward,
      new Random(...keysFor(order.seed, clean)),
    );
    const [artifact, truth] = [await images(dense, withMetal), await images(dense, metalFree)];
    return { geometry: dense, artifact, truth, masks: clean.map(() => mask), views: withMetal };
  }
  const all = await noiseFreeViews(clean, forward);
  const { geometry, kept } = viewSubset(dense, order.views);
  const views = kept.map((view) => all[view]);
  return { geometry, artifact: await images(geometry, views), truth: await images(dense, all), views };
}
