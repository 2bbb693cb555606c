/** The two dominant modes of a histogram: air and soft tissue, if the scan contains both. */
export interface Peaks {
  low: number;
  high: number;
}

const BIN_COUNT = 96;
const MIN_HIGH_PEAK_FRACTION = 0.025;

/** The fraction of the `sorted` values in the closed interval [`min`, `max`]. */
export function getFractionInRange(sorted: Float32Array, min: number, max: number): number {
  const countWhile = (isBefore: (value: number) => boolean) => {
    let [start, end] = [0, sorted.length];
    while (start < end) {
      const middle = (start + end) >> 1;
      if (isBefore(sorted[middle])) start = middle + 1;
      else end = middle;
    }
    return start;
  };
  return (countWhile((value) => value <= max) - countWhile((value) => value < min)) / (sorted.length || 1);
}

/** The highest mode in the lowest third of the range, and the highest beyond the valley that follows it. */
export function findPeaks(sorted: Float32Array): Peaks | undefined {
  const [min, max] = [0.01, 0.97].map((fraction) => sorted[Math.floor(fraction * sorted.length)]);
  const binWidth = (max - min) / (BIN_COUNT - 1);
  if (!(binWidth > 0)) return undefined;
  const counts = new Float64Array(BIN_COUNT);
  for (const value of sorted) {
    const bin = Math.round((value - min) / binWidth);
    for (let near = Math.max(0, bin - 2); near <= Math.min(BIN_COUNT - 1, bin + 2); near++) {
      counts[near] += 3 - Math.abs(near - bin);
    }
  }
  const findMode = (start: number, end: number) => counts.indexOf(Math.max(...counts.subarray(start, end)), start);
  const lowBin = findMode(0, BIN_COUNT / 3);
  const valleyBin = counts.findIndex(
    (count, bin) =>
      bin > lowBin + BIN_COUNT / 8 && count < counts[lowBin] / 2 && count < Math.max(...counts.subarray(bin)) / 2,
  );
  if (valleyBin < 0) return undefined;
  const highBin = findMode(valleyBin, BIN_COUNT);
  if (counts[highBin] / 3 < MIN_HIGH_PEAK_FRACTION * sorted.length) return undefined;
  const getMedianNear = (bin: number) => {
    const near = sorted.filter((value) => Math.abs((value - min) / binWidth - bin) <= 3);
    return near[near.length >> 1];
  };
  return { low: getMedianNear(lowBin), high: getMedianNear(highBin) };
}
