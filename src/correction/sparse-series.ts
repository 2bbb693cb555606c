import { hasSparseViewStreaks } from "../sparse/streak-check.ts";
import { findPadding } from "../volume/padding.ts";
import type { AxialStack, Method } from "./pipeline.ts";

const MAX_SAMPLE_COUNT = 5;
const MAJORITY_COUNT = Math.ceil(MAX_SAMPLE_COUNT / 2);

/** Whether at least half of some evenly spaced slices have sparse-view streaks. Uniform slices are not counted. */
async function isSparseViewSeries({ sliceCount, readSlice }: AxialStack): Promise<boolean> {
  const sampleCount = Math.min(sliceCount, MAX_SAMPLE_COUNT);
  let [sparseCount, fullCount] = [0, 0];
  for (let i = 0; i < sampleCount && Math.max(sparseCount, fullCount) < MAJORITY_COUNT; i++) {
    const { slice, padding } = await readSlice(Math.floor(((i + 0.5) * sliceCount) / sampleCount));
    const isSparse = hasSparseViewStreaks(slice, findPadding(slice, padding));
    if (isSparse) sparseCount++;
    else if (isSparse === false) fullCount++;
  }
  return sparseCount > 0 && sparseCount >= fullCount;
}

/** Applies `method` to every slice of a sparse-view series. Any other is returned unchanged, and `onSkip` is called. */
export function skipFullViewSeries(method: Method, onSkip: () => void): Method {
  return async (stack) => {
    if (await isSparseViewSeries(stack)) return method(stack);
    onSkip();
    return async (slice) => slice;
  };
}
