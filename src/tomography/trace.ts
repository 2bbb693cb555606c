import type { Mask } from "../volume/image.ts";
import { indicesOf } from "../volume/masks.ts";
import { anglesDegrees, centerBin, type Geometry, isArc, pitchAtAxisMm, radians, sourceMm } from "./geometry.ts";

/** The rays, [view, bin], that pass within `reachPixels` of the centre of a pixel of the mask. */
export function traceOf(geometry: Geometry, mask: Mask, reachPixels: number): Mask {
  const { size, spacing } = geometry.image;
  const { bins } = geometry.detector;
  const angles = anglesDegrees(geometry);
  const [center, binsPerPixel] = [centerBin(geometry), spacing / pitchAtAxisMm(geometry)];
  const [source, onArc] = [sourceMm(geometry) / spacing, isArc(geometry)];
  const middle = (size - 1) / 2;

  // A ray through the inside crosses the outline too.
  const outline = indicesOf(mask).filter(
    (i) => i % size === 0 || i % size === size - 1 || !(mask[i - 1] && mask[i + 1] && mask[i - size] && mask[i + size]),
  );
  const xs = Float64Array.from(outline, (i) => (i % size) - middle);
  const ys = Float64Array.from(outline, (i) => Math.floor(i / size) - middle);
  const trace = new Uint8Array(angles.length * bins);
  for (const [view, angle] of angles.entries()) {
    const [cos, sin] = [Math.cos(radians(angle)), Math.sin(radians(angle))];
    for (let i = 0; i < xs.length; i++) {
      let lateral = ys[i] * cos - xs[i] * sin;
      let reach = reachPixels;
      if (source > 0) {
        const depth = source - xs[i] * cos - ys[i] * sin;
        const tangent = lateral / depth;
        const secant = Math.sqrt(1 + tangent * tangent);
        lateral = source * (onArc ? Math.atan(tangent) : tangent);
        reach *= (source / depth) * (onArc ? 1 / secant : secant);
      }
      const landing = center + lateral * binsPerPixel;
      const halfWidth = reach * Math.abs(binsPerPixel);
      const last = Math.min(bins - 1, Math.floor(landing + halfWidth));
      for (let bin = Math.max(0, Math.ceil(landing - halfWidth)); bin <= last; bin++) trace[view * bins + bin] = 1;
    }
  }
  return trace;
}
