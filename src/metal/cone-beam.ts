import type { ConeGeometry } from "../tomography/geometry.ts";
import { mapValues, type Slice, toAttenuation, withValues } from "../volume/image.ts";
import { maskWhere, replaced } from "../volume/masks.ts";
import { refineAirBoundaries } from "./air-boundaries.ts";
import { correctMetal, findCandidates, type MetalCorrector, segmentMetal } from "./correct.ts";
import { bridging, gapsIn, tissuePrior } from "./gaps.ts";
import { fixedGuides, refine } from "./guided.ts";
import { hardeningChange, metalImages } from "./hardening.ts";
import type { Metal } from "./segmentation.ts";
import { withTextureRestored } from "./texture.ts";

/** The cone-beam projector and FDK, however the platform spreads them over its cores. */
export interface ConeOperators {
  project(slices: Float32Array[]): Promise<Float32Array[]>;
  reconstruct(views: Float32Array[]): Promise<Float32Array[]>;
}

/** Rays that only brush a voxel of the bloom are kept. */
const TRACE_VOXELS = 0.02;

/**
 * The metal methods on a cone's measured views. A ray crosses many slices, so the whole volume is corrected at once,
 * and slices beside the metal change too.
 */
export async function correctConeBeam(
  corrector: MetalCorrector,
  geometry: ConeGeometry & { waterAttenuation: number },
  views: Float32Array[],
  slices: Slice[],
  { project, reconstruct }: ConeOperators,
): Promise<Float32Array[]> {
  const inTurn = async <T>(work: (slice: Slice, index: number) => T | Promise<T>) => {
    const results: T[] = [];
    for (const [index, slice] of slices.entries()) results.push(await work(slice, index));
    return results;
  };
  const candidates = await findCandidates(slices, geometry.image.sliceSpacing, corrector);
  if ("network" in corrector && corrector.method !== "guided") {
    return inTurn(async (slice, k) =>
      candidates[k] ? (await correctMetal(corrector, slice, { candidates: candidates[k] })).values : slice.values,
    );
  }
  const found = await inTurn((slice, k) => segmentMetal(slice, corrector, candidates[k]));
  if (!found.some(Boolean)) return slices.map(({ values }) => values);
  const nowhere = new Uint8Array(slices[0].values.length);
  const metals = found.map((metal): Metal => metal ?? { implant: nowhere, bloom: nowhere });

  const thinnestMm = TRACE_VOXELS * geometry.image.spacing;
  const shadows = await project(metals.map(({ bloom }) => new Float32Array(bloom)));
  const gaps = shadows.splice(0).map((mm) =>
    gapsIn(
      maskWhere(mm, (path) => path > thinnestMm),
      geometry.detector.bins,
    ),
  );
  const bridgings = (expected?: Float32Array[]) =>
    views.map((view, v) =>
      bridging(
        mapValues(view, (value) => value / geometry.waterAttenuation),
        gaps[v],
        expected?.[v],
      ),
    );
  const reproject = (volume: Float32Array[]) => project(volume.map((hu) => toAttenuation(hu, 1)));
  const changedBy = async (changes: Float32Array[]) =>
    (await reconstruct(changes)).map((change, k) => mapValues(slices[k].values, (hu, i) => hu + 1000 * change[i]));

  const li = await changedBy(bridgings());
  const priors = () =>
    slices.map((slice, k) => {
      const { bloom } = metals[k];
      return refineAirBoundaries(tissuePrior(withValues(slice, li[k]), bloom), slice, li[k], bloom);
    });
  let result = corrector.method === "li" ? li : await changedBy(bridgings(await reproject(priors())));
  if (corrector.method === "guided") {
    const pass = (estimate: Float32Array[], nmar: Float32Array[], alternative: Float32Array[]) =>
      inTurn(async (slice, k) => {
        const guides = { estimate: estimate[k], nmar: nmar[k], alternative: alternative[k] };
        return found[k]
          ? (await refine(corrector.network, slice, { ...fixedGuides(slice, metals[k], true), ...guides })).values
          : nmar[k];
      });
    const first = await pass(result, result, li);
    const tissue = await reproject(first);
    const images = slices.map(({ values }, k) => metalImages(values, first[k], metals[k]));
    const [glare, path] = [await project(images.map((pair) => pair[0])), await project(images.map((pair) => pair[1]))];
    const changes = bridgings(tissue);
    const traced = changes.map((change, v) => ({
      gaps: gaps[v],
      bridging: change,
      tissue: tissue[v],
      glare: glare[v],
      path: path[v],
    }));
    const second = await pass(first, await changedBy(changes), await changedBy(hardeningChange(traced)));
    result = second.map((values, k) => (found[k] ? withTextureRestored(slices[k], values, metals[k].bloom) : values));
  }
  return result.map((values, k) => replaced(values, metals[k].implant, slices[k].values));
}
