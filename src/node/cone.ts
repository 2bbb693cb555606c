import { filteredLength } from "../tomography/cone.ts";
import { completed } from "../tomography/coverage.ts";
import type { Filter } from "../tomography/filter.ts";
import { type ConeGeometry, viewCount } from "../tomography/geometry.ts";
import { rayWeights } from "../tomography/ray-weights.ts";
import { coresFor, type JobOptions, mapOnWorkers, ranges, sharedFloats } from "./pool.ts";

// FDK holds the volume, this many filtered values, and in each worker a band of this many voxels.
const FILTERED_VALUES = 2 ** 25;
const BAND_VOXELS = 2 ** 23;
const VIEWS_A_TASK = 16;

/** Line integrals, each [row, bin], of a volume of attenuation per millimetre. */
export async function projectCone(
  geometry: ConeGeometry,
  volume: Float32Array[],
  options: JobOptions,
): Promise<Float32Array[]> {
  const slices = volume.map((values) => {
    const copy = sharedFloats(values.length);
    copy.set(values);
    return copy;
  });
  const views = viewCount(geometry);
  const parts = ranges(views, Math.ceil(views / (4 * coresFor(options))));
  return (
    await mapOnWorkers(
      "projectCone",
      parts.map(([first, count]) => ({ geometry, slices, first, count })),
      options,
    )
  ).flat();
}

/** FDK, as attenuation per millimetre. Only a few views are held at once. */
export async function fdk(
  scan: ConeGeometry,
  viewAt: (index: number) => Float32Array | Promise<Float32Array>,
  filter: Filter,
  { onProgress, ...options }: JobOptions,
): Promise<Float32Array[]> {
  const { geometry, sources } = completed(scan);
  const { size, slices: depth } = geometry.image;
  const { bins } = geometry.detector;
  const [total, weights, length] = [viewCount(geometry), rayWeights(geometry), filteredLength(geometry)];
  const slices = Array.from({ length: depth }, () => sharedFloats(size * size));
  const bands = ranges(size, Math.ceil(Math.min(size / (2 * coresFor(options)), BAND_VOXELS / (size * depth))));
  const chunks = ranges(total, Math.ceil(FILTERED_VALUES / length));
  const buffer = sharedFloats(chunks[0][1] * length);

  const filterTasks = async ([firstView, count] = [0, 0]) => {
    const tasks = [];
    for (const [start, some] of ranges(count, VIEWS_A_TASK)) {
      const first = firstView + start;
      const views = [];
      for (let view = first; view < first + some; view++) views.push(await viewAt(sources[view]));
      const filtered = buffer.subarray(start * length, (start + some) * length);
      tasks.push({ geometry, views, weights: weights.slice(first * bins, (first + some) * bins), filter, filtered });
    }
    return tasks;
  };

  let tasks = await filterTasks(chunks[0]);
  for (const [i, [firstView, count]] of chunks.entries()) {
    onProgress?.({ done: firstView, total });
    await mapOnWorkers("filterCone", tasks.splice(0), options);
    const filtered = buffer.subarray(0, count * length);
    const parts = bands.map(([firstRow, rows]) => ({ geometry, filtered, firstView, slices, firstRow, rows }));
    // The next views are read meanwhile.
    [tasks] = await Promise.all([filterTasks(chunks[i + 1]), mapOnWorkers("backprojectCone", parts, options)]);
  }
  onProgress?.({ done: total, total });
  return slices;
}
