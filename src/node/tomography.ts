import { FILTER_NAMES, type Filter } from "../tomography/filter.ts";
import { type Geometry, parseGeometry, viewCount } from "../tomography/geometry.ts";
import { LANES } from "../tomography/lanes.ts";
import { checkStack } from "../tomography/projector.ts";
import { checkChoice } from "./commands/checks.ts";
import { fdk, projectCone } from "./cone.ts";
import { coresFor, type JobOptions, mapOnWorkers, ranges } from "./pool.ts";

// For parallel and fan beams, projections are a sinogram, [view, bin], for each slice.
// For a cone beam they are a frame, [row, bin], for each view.

export interface FbpOptions extends JobOptions {
  /** `ramp` by default. */
  filter?: (typeof FILTER_NAMES)[number];
}

/** Line integrals of slices of attenuation per millimetre. */
export async function project(
  json: Geometry,
  slices: Float32Array[],
  options: JobOptions = {},
): Promise<Float32Array[]> {
  const geometry = parseGeometry(json);
  if (geometry.beam !== "cone") return sliceBySlice("project", geometry, slices, options);
  const { size, slices: count } = geometry.image;
  checkStack(slices, "slice", size, size, count);
  return projectCone(geometry, slices, options);
}

/** The exact adjoint of `project`, for parallel and fan beams. */
export async function backproject(
  json: Geometry,
  sinograms: Float32Array[],
  options: JobOptions = {},
): Promise<Float32Array[]> {
  return sliceBySlice("backproject", parseGeometry(json), sinograms, options);
}

/** Filtered back-projection, which for a cone beam is FDK. Gives slices of attenuation per millimetre. */
export async function fbp(
  json: Geometry,
  projections: Float32Array[],
  options: FbpOptions = {},
): Promise<Float32Array[]> {
  const geometry = parseGeometry(json);
  const { filter = "ramp" } = options;
  checkChoice("filter", filter, FILTER_NAMES);
  if (geometry.beam !== "cone") return sliceBySlice("fbp", geometry, projections, options, filter);
  checkStack(projections, "view", geometry.detector.rows, geometry.detector.bins, viewCount(geometry));
  return fdk(geometry, (view) => ownBuffer(projections[view]), filter, options);
}

async function sliceBySlice(
  operator: "project" | "backproject" | "fbp",
  geometry: Geometry,
  stack: Float32Array[],
  options: JobOptions,
  filter?: Filter,
) {
  const parts = ranges(stack.length, Math.min(LANES, Math.ceil(stack.length / coresFor(options))));
  const tasks = parts.map(([first, count]) => ({
    operator,
    geometry,
    filter,
    planes: stack.slice(first, first + count).map(ownBuffer),
  }));
  return (await mapOnWorkers("operate", tasks, options)).flat();
}

/** A view of one large buffer would take all of it to the worker. */
function ownBuffer(plane: Float32Array): Float32Array {
  return plane.byteLength < plane.buffer.byteLength ? plane.slice() : plane;
}
