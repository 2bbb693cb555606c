import type { CorrectedSlice, SliceFacts } from "../metal/correct.ts";
import { type AxialStack, MetalTracker, type TrackingOptions } from "../metal/tracking.ts";
import { UsageError } from "../volume/errors.ts";
import type { Slice } from "../volume/image.ts";
import { MetalSearchLog } from "./metal-search-log.ts";
import type { Method } from "./pipeline.ts";

type CorrectMetalSlice = (task: { slice: Slice } & Omit<SliceFacts, "measured">) => Promise<CorrectedSlice>;

/** Soft tissue and contrast-enhanced organs reach a few hundred HU. */
const MIN_THRESHOLD_HU = 500;

export function checkThreshold(thresholdHu?: number): void {
  if (thresholdHu !== undefined && !(Number.isFinite(thresholdHu) && thresholdHu >= MIN_THRESHOLD_HU)) {
    throw new UsageError(`--threshold must be at least ${MIN_THRESHOLD_HU} HU, not ${thresholdHu}`);
  }
}

/**
 * Tracks the metal through the stack, and dispatches only the slices that have some. The others are returned as the
 * same array. After the last slice, `onWarning` is told if no metal was found or bright slices were left unchanged.
 */
export function createMetalMethod(
  createCorrector: (stack: AxialStack) => Promise<CorrectMetalSlice>,
  options: TrackingOptions & { onWarning?: (message: string) => void },
): Method {
  return async (stack) => {
    const correct = await createCorrector(stack);
    const tracker = new MetalTracker(stack, options);
    const log = new MetalSearchLog();
    return async (slice, padding, { index, mask }) => {
      const tracked = mask ? undefined : await tracker.trackSlice(index);
      const candidates = tracked?.candidates;
      const corrected =
        (mask?.includes(1) ?? candidates) ? await correct({ slice, padding, mask, candidates }) : undefined;
      log.add(index, corrected?.implant !== undefined, tracked);
      if (log.sliceCount === stack.sliceCount) {
        for (const message of log.getWarnings(tracker.saturationHu)) options.onWarning?.(message);
      }
      return corrected?.implant ? corrected : slice;
    };
  };
}
