import { waterAmong } from "../../correction/calibration.ts";
import { blur } from "../../tomography/blur.ts";
import { type Geometry, viewCount } from "../../tomography/geometry.ts";
import { type Mask, type Slice, toAttenuation, toHounsfield, withValues } from "../../volume/image.ts";
import { type JobOptions, mapInOrder, onWorkers } from "../pool.ts";
import type { NetworkOrder } from "../workers/slices.ts";

const MAX_SPARSE_VIEW_COUNT = 300;

/** Cleans reconstructed slices in place. Those of a cone beam have nothing `measured` of their own. */
export async function removeSparseStreaks(
  order: NetworkOrder,
  geometry: Geometry,
  slices: Slice[],
  measured: { sinogram: Float32Array; implant?: Mask }[],
  options: JobOptions,
): Promise<void> {
  // Without measured views to constrain it, the network would only denoise a full scan.
  if (geometry.beam === "cone" && viewCount(geometry) > MAX_SPARSE_VIEW_COUNT) return;
  const run = onWorkers(options);
  const isHu = geometry.waterAttenuation !== undefined;
  const clean = async (index: number) => {
    const given = slices[index];
    const water = geometry.waterAttenuation ?? waterAmong(blur(given, 2));
    const slice = isHu ? given : withValues(given, toHounsfield(given.values, water));
    const { sinogram, implant } = measured[index] ?? {};
    const hu =
      sinogram && order.model.facts.method === "cascade"
        ? await run("cascade", { order, slice, scan: { geometry, sinogram, water }, implant })
        : (await run("sparse", { order, slice })).values;
    given.values = isHu ? hu : toAttenuation(hu, water);
  };
  await mapInOrder([...slices.keys()], options, clean);
}
