import { anglesDegrees, centerBin, type Geometry } from "./geometry.ts";

/** One way to turn or mirror the image, so that the `angles` of its symmetry see what some of the scan's views do. */
export interface Pose {
  quarterTurns: number;
  /** Transposed after turning. */
  mirrored: boolean;
  /** The detector runs the other way. */
  reversed: boolean;
  /** For each of the symmetry's angles, the view that it stands for, if any. */
  views: (number | undefined)[];
}

export interface Symmetry {
  angles: number[];
  poses: Pose[];
}

/** Poses may leave this share of their views unused. */
const WASTE = 0.15;

const isCentred = (geometry: Geometry) => centerBin(geometry) === (geometry.detector.bins - 1) / 2;

/**
 * A square grid looks the same from eight directions, so evenly spread views repeat an eighth of a turn's work.
 * Each pose then takes a lane, and even a single slice fills the vectors.
 */
export function symmetryOf(geometry: Geometry): Symmetry {
  const angles = anglesDegrees(geometry);
  return (isCentred(geometry) && fold(angles, true)) || fold(angles, false) || unfolded(geometry);
}

/**
 * Parallel rays are the same from the other side. So half of the image, as it is and turned by 180°, stands for all of
 * it in twice the lanes. Undefined for other scans.
 */
export function symmetryOfHalves(geometry: Geometry): Symmetry | undefined {
  if (geometry.beam !== "parallel" || !isCentred(geometry) || geometry.image.size % 2 !== 0) return undefined;
  const { angles, poses } = symmetryOf(geometry);
  const opposites = poses.map((pose) => ({
    ...pose,
    quarterTurns: (pose.quarterTurns + 2) & 3,
    reversed: !pose.reversed,
  }));
  return { angles, poses: [...poses, ...opposites] };
}

export function unfolded(geometry: Geometry): Symmetry {
  const angles = anglesDegrees(geometry);
  return { angles, poses: [{ quarterTurns: 0, mirrored: false, reversed: false, views: [...angles.keys()] }] };
}

function fold(angles: number[], mayMirror: boolean): Symmetry | undefined {
  const folded = new Map<number, number>();
  const poses = new Map<number, Pose>();
  const quarter = 90e6;
  for (const [view, angle] of angles.entries()) {
    const millionths = Math.round(angle * 1e6);
    const turns = Math.floor(millionths / quarter);
    const rest = millionths - turns * quarter;
    const mirrored = mayMirror && rest > quarter / 2;
    const base = mirrored ? quarter - rest : rest;
    const row = folded.get(base) ?? folded.size;
    folded.set(base, row);

    const key = 2 * (turns & 3) + Number(mirrored);
    const pose = poses.get(key) ?? { quarterTurns: turns & 3, mirrored, reversed: mirrored, views: [] };
    poses.set(key, pose);
    if (pose.views[row] !== undefined) return undefined;
    pose.views[row] = view;
  }
  if (folded.size * poses.size > (1 + WASTE) * angles.length) return undefined;
  return { angles: [...folded.keys()].map((base) => base / 1e6), poses: [...poses.values()] };
}
