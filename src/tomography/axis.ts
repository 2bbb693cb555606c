import { InputError } from "../volume/errors.ts";
import { leastSquares } from "../volume/least-squares.ts";
import { anglesDegrees, type Geometry, radians } from "./geometry.ts";

/** The bin of a parallel scan's axis. The object's centre of mass circles it, so each view's is a sine about it. */
export function findAxis(geometry: Geometry, sinogram: Float32Array): number {
  const { bins } = geometry.detector;
  const angles = anglesDegrees(geometry).map(radians);
  const views = angles.map((_, view) => sinogram.subarray(view * bins, (view + 1) * bins));
  const mean = (values: Float32Array) => values.reduce((a, b) => a + b) / values.length;
  const edge = Math.ceil(bins / 50);
  const ends = views.map((view) => [mean(view.subarray(0, edge)), mean(view.subarray(-edge))]);
  const level = mean(sinogram);
  if (!(level > 0) || mean(Float32Array.from(ends.flat(), Math.abs)) > 0.1 * level) {
    throw new InputError("the axis can be found only if the object stays within the detector; give detector.center");
  }

  const centroids = views.map((view, v) => {
    // The beam drifts, so air is not quite zero.
    const [left, right] = ends[v];
    const mass = view.map((value, bin) => value - left - ((right - left) * bin) / (bins - 1));
    return mass.reduce((sum, value, bin) => sum + value * bin, 0) / (bins * mean(mass));
  });
  return leastSquares(
    angles.map((angle) => [1, Math.cos(angle), Math.sin(angle)]),
    centroids,
  )[0];
}
