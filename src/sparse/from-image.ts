import type { Network } from "../nn/model-file.ts";
import { DENSE_VIEWS, viewSubset } from "../simulation/paper-protocol.ts";
import { type Geometry, parallelScan, viewCount } from "../tomography/geometry.ts";
import { project } from "../tomography/projector.ts";
import { AIR_HU, centred, type Image, type Mask, mapValues, type Slice, squared, withValues } from "../volume/image.ts";
import { indicesOf, maskWhere } from "../volume/masks.ts";
import { addScaled, dot, extremes, product } from "../volume/vectors.ts";
import { firstStage, heldToViews, MARGIN, widened } from "./cascade.ts";
import { viewsOf } from "./from-projections.ts";
import { recoverViews } from "./recovery.ts";
import { viewsBehind } from "./view-count.ts";

/** What the user knows of the scan behind an image. */
export interface ScanHint {
  /** Parallel, and evenly spread over half a turn. */
  views?: number;
  geometry?: Geometry;
}

export interface SparseResult {
  values: Float32Array;
  /** How many views the slice was held to. Undefined if the network worked alone. */
  views?: number;
}

const MOST_UNEXPLAINED = 0.15;
/** With weaker streaks than this, in HU RMS, there are none to count. */
const FAINT_HU = 2.5;
/** A value that this share of the pixels have, with none beyond it, is where the image was clipped. */
const CLIPPED_SHARE = 0.0005;
const CLOSE_UP_RIM_SHARE = 0.35;
const UNSEEN_DEVIATION_HU = 60;
/** Recovered views have no scale of their own, and their noise is modelled as if they had the usual one. */
const USUAL_WATER_PER_MM = 0.02;

/** The cascade on an image, in HU. It is held to its views if they can be recovered from it. */
export async function cascadeFromImage(
  network: Network,
  slice: Slice,
  padding: Mask,
  hint: ScanHint,
): Promise<SparseResult> {
  const first = await firstStage(network, slice);
  if (isCloseUp(withValues(slice, first.output))) return { values: first.output };
  const { size, embed } = squared(slice);
  const [image, estimate] = [slice.values, first.output].map((values) => embed(values, AIR_HU));
  const known = embed(measuredPixels(slice.values, padding), 0);
  const streaks = { rows: size, columns: size, values: product(known, addScaled(image.slice(), -1, estimate)) };

  for (const geometry of hint.geometry ? [hint.geometry] : likelyScans(slice.spacingMm, streaks, hint)) {
    const { rays, unexplained } = recoverViews(geometry, image, known, estimate);
    if (!(unexplained < MOST_UNEXPLAINED)) continue;
    // A ray that only grazes the image is hardly recovered, and would pass for a quiet one.
    const [seenMm] = project(geometry, [known]);
    const side = size + 2 * MARGIN;
    const onGrid = (values: Float32Array, outside: number) =>
      centred({ rows: size, columns: size, values: embed(values, outside) }, side, side, outside).values;
    const held = await heldToViews(
      network,
      { output: onGrid(first.output, AIR_HU), deviation: onGrid(first.deviation, UNSEEN_DEVIATION_HU) },
      viewsOf(
        widened(geometry, MARGIN),
        mapValues(rays, (value) => (value * USUAL_WATER_PER_MM) / 1000),
        USUAL_WATER_PER_MM,
        (ray) => seenMm[ray] > (size * geometry.image.spacing) / 3,
      ),
    );
    return { values: centred(held, slice.rows, slice.columns, 0).values, views: viewCount(geometry) };
  }
  return { values: first.output };
}

/** The views of a close-up hold much that is not in it, and their streaks would be forced back in. */
function isCloseUp({ rows, columns, values }: Image): boolean {
  const rim = values.filter((_, i) => i < columns || i >= (rows - 1) * columns || (i + 1) % columns < 2);
  return rim.filter((hu) => hu > AIR_HU / 2).length > CLOSE_UP_RIM_SHARE * rim.length;
}

/** 1 where the value is what FBP gave: not padding, and not clipped. */
function measuredPixels(values: Float32Array, padding: Mask): Float32Array {
  const [least, most] = extremes(mapValues(values, (value, i) => (padding[i] ? Number.NaN : value)));
  const [floor, ceiling] = [least, most].map((limit) =>
    indicesOf(maskWhere(values, (value) => value === limit)).length > CLIPPED_SHARE * values.length ? limit : undefined,
  );
  return mapValues(values, (value, i) => (padding[i] || value === floor || value === ceiling ? 0 : 1));
}

/** Parallel scans that may be behind the streaks, the likeliest first. */
function* likelyScans(spacingMm: number, streaks: Image, { views }: ScanHint): Generator<Geometry> {
  const size = streaks.rows;
  const find = () => (Math.sqrt(dot(streaks.values, streaks.values)) / size > FAINT_HU ? viewsBehind(streaks) : []);
  let found = views === undefined ? find() : undefined;
  for (const count of found?.map(({ count }) => count) ?? [views as number]) {
    yield parallelScan(size, spacingMm, count);
    if (DENSE_VIEWS % count !== 0) yield viewSubset(parallelScan(size, spacingMm, DENSE_VIEWS), count).geometry;

    // Half-pixel bins can stand for any detector, as long as the pixels still outnumber them.
    found ??= find();
    const { start } = found.find((rhythm) => rhythm.count === count) ?? {};
    if (start === undefined) return;
    const scan = parallelScan(size, spacingMm, count, count <= size / 4 ? 0.5 : 1);
    yield { ...scan, angles: { start: Math.abs(start) < 0.03 ? 0 : start, step: 180 / count, count } };
  }
}
