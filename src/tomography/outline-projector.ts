import { anglesDegrees, centerBin, type FanGeometry, isArc, pitchAtAxisMm, radians } from "./geometry.ts";

/** Pixels of a square grid, by index. The grid is centred on the axis and may be finer than the geometry's image. */
export interface PixelSet {
  size: number;
  spacingMm: number;
  indices: ReadonlySet<number>;
}

/**
 * The exact length in millimetres of each ray inside a set of pixels, as [view, bin, ray], with `raysPerBin` rays spread
 * evenly over each bin. The cost grows with the set's perimeter, so implants are cheap at any resolution.
 */
export function projectOutline(geometry: FanGeometry, pixels: PixelSet, raysPerBin: number): Float32Array {
  const { xs, ys, edges } = findOutline(pixels);
  const { sourceToCenter } = geometry;
  const rayCount = geometry.detector.bins * raysPerBin;
  const raysPerRadian = (sourceToCenter * raysPerBin) / pitchAtAxisMm(geometry);
  const centerRay = (centerBin(geometry) + 0.5) * raysPerBin - 0.5;
  const onArc = isArc(geometry);
  const rayTangents = Float64Array.from({ length: rayCount }, (_, ray) => {
    const offset = (ray - centerRay) / raysPerRadian;
    return onArc ? Math.tan(offset) : offset;
  });

  const angles = anglesDegrees(geometry);
  const lengths = new Float32Array(angles.length * rayCount);
  const [tangents, inverseDepths] = [new Float64Array(xs.length), new Float64Array(xs.length)];
  const nextRays = new Int32Array(xs.length);
  const depthSums = new Float64Array(rayCount);
  for (const [view, angle] of angles.entries()) {
    const [cos, sin] = [Math.cos(radians(angle)), Math.sin(radians(angle))];
    for (let i = 0; i < xs.length; i++) {
      inverseDepths[i] = 1 / (sourceToCenter - xs[i] * cos - ys[i] * sin);
      tangents[i] = (ys[i] * cos - xs[i] * sin) * inverseDepths[i];
      const ray = centerRay + raysPerRadian * (onArc ? Math.atan(tangents[i]) : tangents[i]);
      nextRays[i] = Math.min(rayCount, Math.max(0, Math.ceil(ray)));
    }
    // A ray enters through edges that run one way across the detector, and leaves through those that run the other.
    for (let i = 0; i < edges.length; i += 2) {
      const start = edges[i];
      const end = edges[i + 1];
      if (nextRays[start] === nextRays[end]) continue;
      const sign = nextRays[end] > nextRays[start] ? 1 : -1;
      const slope = (inverseDepths[end] - inverseDepths[start]) / (tangents[end] - tangents[start]);
      const stop = Math.max(nextRays[start], nextRays[end]);
      for (let ray = Math.min(nextRays[start], nextRays[end]); ray < stop; ray++) {
        depthSums[ray] += sign / (inverseDepths[start] + slope * (rayTangents[ray] - tangents[start]));
      }
    }
    for (let ray = 0; ray < rayCount; ray++) {
      if (depthSums[ray] === 0) continue;
      lengths[view * rayCount + ray] = Math.abs(depthSums[ray]) * Math.sqrt(1 + rayTangents[ray] ** 2);
      depthSums[ray] = 0;
    }
  }
  return lengths;
}

/** The pixel edges between the set and its complement, as pairs of vertex indices, all with the set on one side. */
function findOutline({ size, spacingMm, indices }: PixelSet) {
  const [xs, ys, edges]: number[][] = [[], [], []];
  const vertexIndices = new Map<number, number>();
  const addVertex = (row: number, column: number) => {
    const key = row * (size + 1) + column;
    if (!vertexIndices.has(key)) {
      vertexIndices.set(key, xs.length);
      xs.push((column - size / 2) * spacingMm);
      ys.push((row - size / 2) * spacingMm);
    }
    return vertexIndices.get(key) as number;
  };
  for (const index of indices) {
    const [row, column] = [Math.floor(index / size), index % size];
    if (!indices.has(index - size)) edges.push(addVertex(row, column), addVertex(row, column + 1));
    if (column === size - 1 || !indices.has(index + 1)) {
      edges.push(addVertex(row, column + 1), addVertex(row + 1, column + 1));
    }
    if (!indices.has(index + size)) edges.push(addVertex(row + 1, column + 1), addVertex(row + 1, column));
    if (column === 0 || !indices.has(index - 1)) edges.push(addVertex(row + 1, column), addVertex(row, column));
  }
  return { xs: Float64Array.from(xs), ys: Float64Array.from(ys), edges: Int32Array.from(edges) };
}
