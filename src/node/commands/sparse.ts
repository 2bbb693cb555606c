import type { Correction, Method } from "../../correction/pipeline.ts";
import { skipFullViewSeries } from "../../correction/sparse-series.ts";
import { checkViewCount } from "../../simulation/paper-protocol.ts";
import type { SparseMethod } from "../../sparse/correct.ts";
import { coverageOf } from "../../tomography/coverage.ts";
import type { Geometry } from "../../tomography/geometry.ts";
import { InputError, UsageError } from "../../volume/errors.ts";
import { chooseDevice } from "../devices.ts";
import { withFile } from "../io/files.ts";
import { readGeometry } from "../io/geometry-file.ts";
import { loadSparseModel } from "../models.ts";
import { onWorkers } from "../pool.ts";
import { type CorrectionOptions, correctScan } from "./correction.ts";
import { networkOrder } from "./orders.ts";

export interface SparseOptions extends CorrectionOptions {
  /** By default the model's own, or `cascade`. */
  method?: SparseMethod;
  /** How many parallel views, over half a turn, the image was made from. */
  views?: number;
  /** A geometry file for the scan that the image was made from. */
  geometry?: string;
}

export type SparseCorrection = Correction & {
  /** For each view count that slices were held to, how many were. The network alone cleaned the rest. */
  slicesByViews: Record<number, number>;
};

/**
 * Removes the streaks of a scan that was reconstructed from too few views. Without `views` or `geometry`, a scan in
 * which no such streaks are detected is returned unchanged.
 */
export async function sparse(options: SparseOptions): Promise<SparseCorrection> {
  const { views } = options;
  const model = await loadSparseModel(options.method, options.model);
  const { method } = model.facts;
  const hints = (["views", "geometry"] as const).filter((name) => options[name] !== undefined);
  if (hints.length > 1) throw new UsageError("give --views or --geometry, not both");
  if (views !== undefined) checkViewCount(views);
  const geometry = options.geometry === undefined ? undefined : await sliceGeometry(options.geometry);
  // A missing device is an error even if the series is then left unchanged.
  await chooseDevice(1, { device: options.device });
  const run = onWorkers(options);

  const slicesByViews: Record<number, number> = {};
  let alone = 0;
  const correctAll: Method = async (stack) => {
    const order = await networkOrder(model, stack.sliceCount, options);
    return async (slice, padding) => {
      const size = geometry?.image.size;
      if (size && size !== Math.max(slice.rows, slice.columns)) {
        throw new InputError(
          `${options.geometry}: its image is ${size} x ${size}, but the slices are ${slice.columns} x ${slice.rows}`,
        );
      }
      const result = await run("sparse", { order, slice, padding, views, geometry });
      if (result.views) slicesByViews[result.views] = (slicesByViews[result.views] ?? 0) + 1;
      else alone++;
      return result;
    };
  };
  const warnSkipped = () =>
    options.onWarning?.(
      `${options.input}: no sparse-view streaks were detected, so it is unchanged; to correct it anyway, specify --views or --geometry.`,
    );
  const correct = hints.length > 0 ? correctAll : skipFullViewSeries(correctAll, warnSkipped);
  const correction = await correctScan(options, "sparse", method, correct);
  if (hints.length > 0 && method === "cascade" && alone > 0) {
    options.onWarning?.(
      `${alone} slices are not a whole FBP of the scan that --${hints[0]} describes, so the network cleaned them alone.`,
    );
  }
  return { ...correction, slicesByViews };
}

async function sliceGeometry(path: string): Promise<Geometry> {
  const geometry = await readGeometry(path);
  if (geometry.beam === "cone") {
    throw new InputError(`${path}: a cone beam's slices have no views of their own; leave out --geometry`);
  }
  await withFile(path, () => coverageOf(geometry));
  return geometry;
}
