import { InputError } from "../volume/errors.ts";
import { anglesDegrees, binRays, degrees, type Geometry } from "./geometry.ts";

/** A gap this many times the mean of the others is where the scan ends, not uneven sampling. */
const END_GAP = 2.5;
/** A further gap counts as a missing wedge if it is this wide, and this many times the usual one. */
const WEDGE = { degrees: 15, gaps: 8 };

/** The arc that the source travels, in degrees. */
export interface Coverage {
  /** 360 for a full turn. Each end reaches half a step past its view. */
  range: number;
  /** For each view: how far along the arc it lies, and how much of the arc it stands for. */
  views: { along: number; span: number }[];
}

export function coverageOf(geometry: Geometry): Coverage {
  const turn = 360e6;
  const keys = anglesDegrees(geometry).map((angle) => ((Math.round(angle * 1e6) % turn) + turn) % turn);
  const repeats = new Map<number, number>();
  for (const key of keys) repeats.set(key, (repeats.get(key) ?? 0) + 1);
  const directions = [...repeats.keys()].sort((a, b) => a - b);
  const gaps = directions.map((key, i) => ((directions[i + 1] ?? directions[0] + turn) - key) / 1e6);

  const sorted = gaps.toSorted((a, b) => b - a);
  const step = (360 - sorted[0]) / (gaps.length - 1) || 0;
  const end = gaps.indexOf(sorted[0]);
  const isFullTurn = sorted[0] <= END_GAP * step;
  if (!isFullTurn) gaps[end] = step;
  const range = isFullTurn ? 360 : 360 - sorted[0] + step;
  if (range < 180 - Math.max(1, Math.min(5, 3 * step))) {
    const needed =
      geometry.beam === "parallel" ? "180°" : `180°, and ${shortScanDegrees(geometry).toFixed(1)}° to miss nothing`;
    const hint = range < 7 ? "; angles are in degrees, not radians" : "";
    throw new InputError(`the views cover ${(360 - sorted[0]).toFixed(1)}°, and FBP needs ${needed}${hint}`);
  }
  if (sorted[1] > WEDGE.degrees && sorted[1] > WEDGE.gaps * sorted[sorted.length >> 1]) {
    throw new InputError(`the views leave out a wedge of ${sorted[1].toFixed(1)}°, and FBP needs one unbroken arc`);
  }

  const first = directions[(end + 1) % directions.length];
  const places = new Map(directions.map((key, i) => [key, i]));
  const views = keys.map((key) => {
    const i = places.get(key) as number;
    const span = (gaps[i] + (gaps.at(i - 1) as number)) / 2 / (repeats.get(key) as number);
    return { along: ((key - first + turn) % turn) / 1e6 + step / 2, span };
  });
  return { range, views };
}

/**
 * A fan that stops short of 180° and its own width misses some lines. The nearest measured ones stand in for them:
 * the first and the last view are repeated outwards. `sources` is the measured view behind each of the result's.
 */
export function completed<G extends Geometry>(geometry: G): { geometry: G; sources: number[] } {
  const { range, views } = coverageOf(geometry);
  const angles = anglesDegrees(geometry);
  const sources = [...angles.keys()];
  const step = range / angles.length;
  const missing = shortScanDegrees(geometry) - range;
  if (missing <= step) return { geometry, sources };
  const inOrder = sources.toSorted((a, b) => views[a].along - views[b].along);
  const [first, last] = [inOrder[0], inOrder[inOrder.length - 1]];
  const added = Array.from({ length: Math.ceil(missing / 2 / step) }, (_, i) => (i + 1) * step);
  return {
    geometry: {
      ...geometry,
      angles: [...angles, ...added.flatMap((beyond) => [angles[first] - beyond, angles[last] + beyond])],
    },
    sources: [...sources, ...added.flatMap(() => [first, last])],
  };
}

/** What the scan cannot show, in words. Throws if it shows too little for FBP. */
export function missingData(geometry: Geometry): string[] {
  const { range } = coverageOf(geometry);
  if (range === 360) return [];
  const needed = shortScanDegrees(geometry);
  const [near, far] = endRays(geometry).map(({ offsetMm }) => Math.abs(offsetMm));
  const notes = [];
  if (geometry.beam !== "parallel" && range < needed - 0.5) {
    const missing = `${(needed - range).toFixed(1)}° less than the ${needed.toFixed(1)}° that this fan needs`;
    notes.push(
      `The views cover ${range.toFixed(1)}°, ${missing}. The nearest views stand in for the missing lines, so edges along those are less sure.`,
    );
  }
  if (near < 0.75 * far) {
    notes.push(
      `An offset detector needs a full turn. Only the circle within ${near.toFixed(1)} mm of the axis is complete.`,
    );
  }
  return notes;
}

/** Half a turn and the fan. */
function shortScanDegrees(geometry: Geometry): number {
  return 180 + 2 * degrees(Math.abs(endRays(geometry)[0].fanAngle));
}

/** The detector's two ends, the one nearer to the axis first. */
function endRays(geometry: Geometry) {
  const rays = binRays(geometry);
  return [rays[0], rays[rays.length - 1]].sort((a, b) => Math.abs(a.offsetMm) - Math.abs(b.offsetMm));
}
