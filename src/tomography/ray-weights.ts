import { clamp } from "../volume/image.ts";
import { coverageOf } from "./coverage.ts";
import { binRays, centerBin, degrees, type Geometry, radians } from "./geometry.ts";

const TAPER_DEGREES = 40;
/** Keeps the weight of a ray that is its line's only measurement at 1, even where its window is closing. */
const AJAR = 1e-9;

const taper = (distance: number, width: number) => AJAR + Math.sin((Math.PI / 2) * Math.min(1, distance / width)) ** 2;

/**
 * What each ray, [view, bin], counts for in FBP. A line may be measured twice, from opposite sides. Each measurement
 * has a window that closes smoothly at the ends of the arc and of the detector, and the two share the line by their
 * windows (Noo et al., 2002). That one rule is 1/2 on a full turn, Parker's weighting on a short scan, and Wang's on
 * an offset detector.
 */
export function rayWeights(geometry: Geometry): Float32Array {
  const { range, views } = coverageOf(geometry);
  const { bins } = geometry.detector;
  const center = centerBin(geometry);
  const onArc = (along: number) => {
    if (range === 360) return 1;
    const distance = Math.min(along % 360, range - (along % 360));
    return distance < 0 ? 0 : taper(distance, TAPER_DEGREES);
  };
  const overlap = Math.min(center + 0.5, bins - 0.5 - center);
  const width = clamp(8 * Math.abs(center - (bins - 1) / 2), 1, 2 * Math.max(1, overlap));
  const onDetector = (bin: number) => {
    const distance = Math.min(bin + 0.5, bins - 0.5 - bin);
    return distance < 0 ? 0 : taper(distance, width);
  };

  const windows = views.map(({ along }) => onArc(along));
  const column = (fanDegrees: number, own: number, opposite: number) =>
    views.map(({ along, span }, view) => {
      const here = own * windows[view];
      return (span * here) / (here + opposite * onArc(along + 180 - 2 * fanDegrees));
    });
  const sum = (values: number[]) => values.reduce((a, b) => a + b);

  const weights = new Float32Array(views.length * bins);
  // In a parallel beam, most bins are alike.
  let last: { key: string; values: Float32Array } | undefined;
  const columns = binRays(geometry).map(({ fanAngle }, bin) => {
    const [own, opposite] = [onDetector(bin), onDetector(2 * center - bin)];
    const key = `${fanAngle} ${own} ${opposite}`;
    if (last?.key === key) return last.values;
    const shares = column(degrees(fanAngle), own, opposite);
    // The lines at one distance from the axis should add up to a turn. Coarse or uneven views miss that a little.
    const isShort = range < 360 && opposite > 0;
    const scale = isShort ? 360 / (sum(shares) + sum(column(-degrees(fanAngle), opposite, own))) : 1;
    const factor = radians(scale) * Math.cos(fanAngle);
    last = { key, values: new Float32Array(shares.map((share) => factor * share)) };
    return last.values;
  });
  for (let view = 0; view < views.length; view++) {
    for (let bin = 0; bin < bins; bin++) weights[view * bins + bin] = columns[bin][view];
  }
  return weights;
}
