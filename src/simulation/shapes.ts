/** A convex or mildly wavy outline, in millimetres from the image's centre. */
export interface Shape {
  x: number;
  y: number;
  halfLength: number;
  halfWidth: number;
  /** Of the length, in radians from x towards y. */
  angle?: number;
  /** 2 is an ellipse; more tends to a rectangle. */
  squareness?: number;
  /** The outline's radius varies by (amplitude, phase) pairs, of 2, 3, ... waves a turn. */
  waves?: [amplitude: number, phase: number][];
}

export interface Grid {
  size: number;
  spacingMm: number;
}

/** The pixels that a shape touches, each with the share of it covered, from `samples` x `samples` points. */
export function coverage({ size, spacingMm }: Grid, shape: Shape, samples = 4): Map<number, number> {
  const { x, y, halfLength, halfWidth, angle = 0, squareness = 2, waves = [] } = shape;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const swell = waves.reduce((sum, [amplitude]) => sum + amplitude, 1);
  const contains = (dx: number, dy: number) => {
    const u = Math.abs(dx * cos + dy * sin) / halfLength;
    const v = Math.abs(dy * cos - dx * sin) / halfWidth;
    if (u > swell || v > swell) return false;
    let radius = 1;
    for (const [i, [amplitude, phase]] of waves.entries()) {
      radius += amplitude * Math.cos((i + 2) * Math.atan2(dy, dx) + phase);
    }
    return squareness === 2
      ? u * u + v * v <= radius * radius
      : u ** squareness + v ** squareness <= radius ** squareness;
  };

  const middle = (size - 1) / 2;
  const span = (center: number, reachMm: number) => [
    Math.max(0, Math.floor((center - swell * reachMm) / spacingMm + middle)),
    Math.min(size - 1, Math.ceil((center + swell * reachMm) / spacingMm + middle)),
  ];
  const [left, right] = span(x, Math.abs(cos) * halfLength + Math.abs(sin) * halfWidth);
  const [top, bottom] = span(y, Math.abs(sin) * halfLength + Math.abs(cos) * halfWidth);
  const covered = new Map<number, number>();
  for (let row = top; row <= bottom; row++) {
    for (let column = left; column <= right; column++) {
      let inside = 0;
      for (let sample = 0; sample < samples * samples; sample++) {
        const across = ((sample % samples) + 0.5) / samples - 0.5;
        const down = (Math.floor(sample / samples) + 0.5) / samples - 0.5;
        if (contains((column + across - middle) * spacingMm - x, (row + down - middle) * spacingMm - y)) inside++;
      }
      if (inside > 0) covered.set(row * size + column, inside / samples ** 2);
    }
  }
  return covered;
}

/** Lays a shape of the given value over `values`. */
export function paint(grid: Grid, values: Float32Array, shape: Shape, value: number, samples?: number): void {
  for (const [index, share] of coverage(grid, shape, samples)) values[index] += share * (value - values[index]);
}

export function centerOfPixel({ size, spacingMm }: Grid, index: number): { x: number; y: number } {
  const middle = (size - 1) / 2;
  return { x: ((index % size) - middle) * spacingMm, y: (Math.floor(index / size) - middle) * spacingMm };
}

export function resized(shape: Shape, factor: number, marginMm = 0): Shape {
  return { ...shape, halfLength: factor * shape.halfLength + marginMm, halfWidth: factor * shape.halfWidth + marginMm };
}
