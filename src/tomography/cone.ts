import { landing } from "./fbp.ts";
import { type Filter, ViewFilter } from "./filter.ts";
import { anglesDegrees, binRays, type ConeGeometry, directionsOf, isArc, radians, rowSpacingMm } from "./geometry.ts";
import { Workspace } from "./workspace.ts";

// The steps of cone-beam projection and of FDK (Feldkamp, Davis and Kress, 1984), each on a part of the work.
// A view is [row, bin].

const VIEWS_AT_ONCE = 24;
/** Their upright columns stay in the cache while they are dealt to the slices. */
const PIXELS_AT_ONCE = 16;

/** Room for a column's values and the zeros at its ends. */
const heightFor = (values: number) => 4 * Math.ceil((values + 2) / 4);
const rowCenter = ({ detector }: ConeGeometry) => detector.rowCenter ?? (detector.rows - 1) / 2;

/** For each bin, how far its column of cells is from the source. */
function reachesMm(geometry: ConeGeometry): number[] {
  return binRays(geometry).map(
    ({ fanAngle }) => geometry.sourceToDetector / (isArc(geometry) ? 1 : Math.cos(fanAngle)),
  );
}

/** For each cell, [row, bin], the cosine of its ray's angle to the plane of the source. */
function tiltCosines(geometry: ConeGeometry): Float32Array {
  const { bins, rows } = geometry.detector;
  const [reaches, middle, pitchMm] = [reachesMm(geometry), rowCenter(geometry), rowSpacingMm(geometry)];
  const cosines = new Float32Array(rows * bins);
  for (let row = 0, i = 0; row < rows; row++) {
    for (let bin = 0; bin < bins; bin++, i++)
      cosines[i] = 1 / Math.sqrt(1 + (((row - middle) * pitchMm) / reaches[bin]) ** 2);
  }
  return cosines;
}

/** Line integrals through a volume, for `count` views from number `first` on. */
export function projectConeViews(
  geometry: ConeGeometry,
  slices: Float32Array[],
  first: number,
  count: number,
): Float32Array[] {
  const { size, spacing, sliceSpacing } = geometry.image;
  const { bins, rows } = geometry.detector;
  const height = heightFor(slices.length);
  const reaches = reachesMm(geometry);
  const rays = binRays(geometry).flatMap(({ fanAngle, offsetMm }, bin) => [
    Math.cos(fanAngle),
    Math.sin(fanAngle),
    offsetMm / spacing,
    (spacing * rowSpacingMm(geometry)) / (reaches[bin] * sliceSpacing),
  ]);
  const workspace = new Workspace();
  const voxelCount = (size + 2) ** 2 * height;
  const [rayTable, volume, out] = [
    workspace.put(Float64Array.from(rays)),
    workspace.allocate(voxelCount),
    workspace.allocate(bins * rows),
  ];
  const [voxels, sums] = [workspace.floats(volume, voxelCount), workspace.floats(out, bins * rows)];
  for (let row = 0; row < size; row++) {
    for (const [slice, values] of slices.entries()) {
      const start = ((row + 1) * (size + 2) + 1) * height + slice + 1;
      for (let column = 0; column < size; column++) voxels[start + column * height] = values[row * size + column];
    }
  }

  const cosines = tiltCosines(geometry);
  const source = [geometry.sourceToCenter / spacing, (slices.length + 1) / 2, rowCenter(geometry)];
  return anglesDegrees(geometry)
    .slice(first, first + count)
    .map(radians)
    .map((angle) => {
      sums.fill(0);
      workspace.kernels.projectCone(
        out,
        rows,
        volume,
        size,
        height,
        Math.cos(angle),
        Math.sin(angle),
        rayTable,
        bins,
        ...source,
      );
      const view = new Float32Array(rows * bins);
      for (let row = 0, i = 0; row < rows; row++) {
        for (let bin = 0; bin < bins; bin++, i++) view[i] = (sums[bin * rows + row] * spacing) / cosines[i];
      }
      return view;
    });
}

/** How many values `filterConeViews` makes of each view. */
export function filteredLength(geometry: ConeGeometry): number {
  return new ViewFilter(geometry, "ramp").width * heightFor(geometry.detector.rows);
}

/** Weighs and filters views into `filtered`. `weights` are these views' part of `rayWeights`. */
export function filterConeViews(
  geometry: ConeGeometry,
  views: Float32Array[],
  weights: Float32Array,
  filter: Filter,
  filtered: Float32Array,
): void {
  const { bins, rows } = geometry.detector;
  const viewFilter = new ViewFilter(geometry, filter);
  const height = heightFor(rows);
  const cosines = tiltCosines(geometry);
  const workspace = new Workspace();
  const address = workspace.allocate(filtered.length);
  const cells = workspace.floats(address, filtered.length);
  for (const [view, values] of views.entries()) {
    for (let row = 0, i = 0; row < rows; row++) {
      const start = (view * viewFilter.width + viewFilter.margin) * height + row + 1;
      for (let bin = 0; bin < bins; bin++, i++) {
        cells[start + bin * height] = values[i] * cosines[i] * weights[view * bins + bin];
      }
    }
  }
  viewFilter.apply(workspace, address, views.length, height);
  filtered.set(workspace.floats(address, filtered.length));
}

/** Adds filtered views, numbered from `firstView`, to `rowCount` rows of each slice. */
export function backprojectConeViews(
  geometry: ConeGeometry,
  filtered: Float32Array,
  firstView: number,
  slices: Float32Array[],
  firstRow: number,
  rowCount: number,
): void {
  const { size, sliceSpacing } = geometry.image;
  const { width, margin } = new ViewFilter(geometry, "ramp");
  const height = heightFor(geometry.detector.rows);
  const rowsPerSlice = (sliceSpacing * geometry.sourceToDetector) / (geometry.sourceToCenter * rowSpacingMm(geometry));
  const workspace = new Workspace();
  const [batchLength, voxelCount] = [VIEWS_AT_ONCE * width * height, rowCount * size * slices.length];
  const directions = workspace.put(directionsOf(anglesDegrees(geometry).slice(firstView)));
  const [batch, volume] = [workspace.allocate(batchLength), workspace.allocate(voxelCount)];
  for (let view = 0; view * width * height < filtered.length; view += VIEWS_AT_ONCE) {
    const part = filtered.subarray(view * width * height, view * width * height + batchLength);
    workspace.floats(batch, batchLength).set(part);
    const views = [batch, directions + 16 * view, part.length / (width * height), width, height];
    workspace.kernels.backprojectCone(
      volume,
      firstRow,
      rowCount,
      size,
      slices.length,
      ...views,
      ...landing(geometry, margin),
      rowsPerSlice,
      rowCenter(geometry) + 1,
    );
  }

  const voxels = workspace.floats(volume, voxelCount);
  const depth = slices.length;
  for (let first = 0; first < rowCount * size; first += PIXELS_AT_ONCE) {
    const end = Math.min(rowCount * size, first + PIXELS_AT_ONCE);
    for (let slice = 0; slice < depth; slice++) {
      const values = slices[slice];
      for (let pixel = first; pixel < end; pixel++) values[firstRow * size + pixel] += voxels[pixel * depth + slice];
    }
  }
}
