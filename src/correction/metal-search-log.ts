import type { TrackedSlice } from "../metal/tracking.ts";

const MAX_LISTED_RANGES = 8;

/** Records why slices were left unchanged, to explain it to the user. */
export class MetalSearchLog {
  sliceCount = 0;
  private hasMetal = false;
  /** The brightest slice without seeds; undefined if a mask replaced the search. */
  private brightest?: TrackedSlice;
  private readonly belowThreshold: number[] = [];
  private readonly rejected: number[] = [];

  add(index: number, hasImplant: boolean, tracked?: TrackedSlice): void {
    this.sliceCount++;
    this.hasMetal ||= hasImplant;
    if (hasImplant || !tracked) return;
    if (tracked.candidates) {
      this.rejected.push(index);
      return;
    }
    if (tracked.peakHu >= tracked.thresholds.seedHu) this.belowThreshold.push(index);
    if (tracked.peakHu > (this.brightest?.peakHu ?? -Infinity)) this.brightest = tracked;
  }

  getWarnings(saturationHu?: number): string[] {
    const { hasMetal, brightest, belowThreshold, rejected } = this;
    const warnings: string[] = [];
    if (rejected.length > 0) {
      warnings.push(
        `${hasMetal ? "" : "No metal was found. "}${describeSlices(rejected)} left unchanged, because the network ` +
          "classified the bright regions as not metal; override with --mask or --method nmar.",
      );
    }
    if (!brightest) return hasMetal || rejected.length > 0 ? warnings : ["No metal was found: the mask is empty."];

    const [peakHu, metalHu] = [brightest.peakHu, brightest.thresholds.metalHu].map(Math.floor);
    const comparison = `${peakHu} HU, below the threshold of ${metalHu} HU`;
    if (!hasMetal && rejected.length === 0) {
      const cause =
        saturationHu === brightest.peakHu
          ? `the scan is clipped at ${comparison}, so metal cannot be distinguished from bone`
          : `the highest value is ${comparison}`;
      warnings.push(`No metal was found: ${cause}; override with --threshold or --mask.`);
    } else if (belowThreshold.length > 0) {
      warnings.push(
        `${describeSlices(belowThreshold)} left unchanged, because the bright regions peak at ${comparison}, and do ` +
          "not continue an implant; override with --threshold or --mask.",
      );
    }
    return warnings;
  }
}

/** As in "4 slices (index 2-4, 9) were". */
function describeSlices(indices: number[]): string {
  const ranges: [first: number, last: number][] = [];
  for (const index of indices.toSorted((a, b) => a - b)) {
    const range = ranges.at(-1);
    if (range?.[1] === index - 1) range[1] = index;
    else ranges.push([index, index]);
  }
  const listed = ranges.slice(0, MAX_LISTED_RANGES).map(([first, last]) => (first < last ? `${first}-${last}` : first));
  const list = `(index ${listed.join(", ")}${ranges.length > listed.length ? ", ..." : ""})`;
  return indices.length === 1 ? `1 slice ${list} was` : `${indices.length} slices ${list} were`;
}
