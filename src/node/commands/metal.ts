import { checkThreshold, createMetalMethod } from "../../correction/methods.ts";
import type { Correction } from "../../correction/pipeline.ts";
import { hasFinder, type MetalMethod } from "../../metal/correct.ts";
import { hasUncertainty } from "../../metal/guided.ts";
import { UsageError } from "../../volume/errors.ts";
import { type LoadedCorrector, loadCorrector } from "../models.ts";
import { onWorkers } from "../pool.ts";
import { type CorrectionOptions, correctScan } from "./correction.ts";
import { metalOrder } from "./orders.ts";

export interface MetalOptions extends CorrectionOptions {
  /** By default the model's own, or `guided`. */
  method?: MetalMethod;
  /** A volume that is not zero on the metal, used instead of finding it. */
  mask?: string;
  /** Where to write the metal that was found. */
  saveMask?: string;
  /** In HU: a region that reaches it is metal. By default 3071, or the scan's saturation value if that is lower. */
  threshold?: number;
  /** Where to write the predicted standard deviation of each voxel's error. */
  uncertainty?: string;
}

/** Removes metal artifacts. The implant comes back as it was, and so does every slice without metal. */
export async function metal(options: MetalOptions): Promise<Correction> {
  const { threshold, onWarning } = options;
  checkThreshold(threshold);
  if (threshold !== undefined && options.mask !== undefined)
    throw new UsageError("pass --threshold or --mask, not both");
  const corrector = await loadCorrector(options.method, options.model);
  if (options.uncertainty !== undefined) checkUncertaintySupport(corrector, options.model);
  const run = onWorkers(options);
  const method = createMetalMethod(
    async ({ sliceCount }) => {
      const order = await metalOrder(corrector, sliceCount, options);
      return (task) => run("metal", { order, ...task });
    },
    { thresholdHu: threshold, hasFinder: hasFinder(corrector), onWarning },
  );
  return correctScan(options, "metal", corrector.method, method);
}

function checkUncertaintySupport(corrector: LoadedCorrector, modelPath = "the bundled model"): void {
  if (corrector.method !== "guided") {
    throw new UsageError(`--uncertainty requires the method guided; ${corrector.method} does not predict its error`);
  }
  if (!hasUncertainty(corrector.network.facts)) {
    throw new UsageError(`--uncertainty requires a model with an uncertainty output, and ${modelPath} has none`);
  }
}
