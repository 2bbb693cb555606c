// The back-projection of FBP: each pixel interpolates the filtered view where its ray lands.

// A band of pixels and a group of views, sized so that the bins they read stay in the first-level cache.
const BAND = 64;
const VIEWS_AT_ONCE = 12;

// For each view of the group and pixel of the band: the address of the lower bin, and both bins' weights.
const PLANE = BAND * VIEWS_AT_ONCE * 4;
const taps = memory.data(3 * PLANE, 64);

/**
 * Fills the first `rows` of the image.
 * Lengths are in pixels. `source` is the distance to the source, or 0 for a parallel beam. The ray through the axis
 * lands on bin `center`, and `scale` is bins per pixel there. The first bin of each view and the last two are zero.
 */
export function backprojectPixels(
  vectors: i32,
  image: usize,
  rows: i32,
  size: i32,
  sinogram: usize,
  views: usize,
  viewCount: i32,
  binCount: i32,
  isArc: bool,
  source: f32,
  scale: f32,
  center: f32,
): void {
  const cell = vectors * 16;
  const middle = <f32>(size - 1) / 2;
  for (let firstView = 0; firstView < viewCount; firstView += VIEWS_AT_ONCE) {
    const count = min(VIEWS_AT_ONCE, viewCount - firstView);
    for (let column = 0; column < size; column += BAND) {
      for (let row = 0; row < rows; row++) {
        for (let i = 0; i < count; i++) {
          const view = firstView + i;
          const cos = <f32>load<f64>(views + view * 16);
          const sin = <f32>load<f64>(views + view * 16, 8);
          const x = <f32>column - middle;
          const y = <f32>row - middle;
          const bins = sinogram + view * binCount * cell;
          const out = taps + i * BAND * 4;
          if (source > 0) {
            inline.always(findFanTaps(out, bins, binCount, cell, x, y, cos, sin, isArc, source, scale, center));
          } else {
            inline.always(
              findParallelTaps(out, bins, binCount, cell, center + scale * (y * cos - x * sin), -scale * sin),
            );
          }
        }
        const pixels = image + (row * size + column) * cell;
        const width = min(BAND, size - column);
        if (vectors === 4) inline.always(addTaps(4, pixels, width, count));
        else if (vectors === 2) inline.always(addTaps(2, pixels, width, count));
        else inline.always(addTaps(1, pixels, width, count));
      }
    }
  }
}

// In finding the taps, the lanes are four neighbouring pixels.

function findParallelTaps(out: usize, bins: usize, binCount: i32, cell: i32, first: f32, step: f32): void {
  let along = f32x4.mul(f32x4.splat(step), f32x4(0, 1, 2, 3));
  for (let at = out; at < out + BAND * 4; at += 16) {
    inline.always(storeTaps(at, bins, binCount, cell, f32x4.add(f32x4.splat(first), along), f32x4.splat(1)));
    along = f32x4.add(along, f32x4.splat(4 * step));
  }
}

function findFanTaps(
  out: usize,
  bins: usize,
  binCount: i32,
  cell: i32,
  x: f32,
  y: f32,
  cos: f32,
  sin: f32,
  isArc: bool,
  source: f32,
  scale: f32,
  center: f32,
): void {
  const one = f32x4.splat(1);
  let xs = f32x4.add(f32x4.splat(x), f32x4(0, 1, 2, 3));
  for (let at = out; at < out + BAND * 4; at += 16) {
    const depth = f32x4.sub(f32x4.splat(source - y * sin), f32x4.mul(xs, f32x4.splat(cos)));
    const magnification = f32x4.div(f32x4.splat(source), f32x4.pmax(one, depth));
    let lateral = f32x4.mul(f32x4.sub(f32x4.splat(y * cos), f32x4.mul(xs, f32x4.splat(sin))), magnification);
    let weight = f32x4.mul(magnification, magnification);
    if (isArc) {
      const tangent = f32x4.mul(lateral, f32x4.splat(1 / source));
      weight = f32x4.div(weight, f32x4.add(one, f32x4.mul(tangent, tangent)));
      lateral = f32x4.mul(inline.always(arcTangent(tangent)), f32x4.splat(source));
    }
    const landing = f32x4.add(f32x4.mul(lateral, f32x4.splat(scale)), f32x4.splat(center));
    inline.always(storeTaps(at, bins, binCount, cell, landing, weight));
    xs = f32x4.add(xs, f32x4.splat(4));
  }
}

function storeTaps(at: usize, bins: usize, binCount: i32, cell: i32, landing: v128, weight: v128): void {
  const position = f32x4.pmin(f32x4.splat(<f32>(binCount - 2)), f32x4.pmax(f32x4.splat(0), landing));
  const bin = f32x4.floor(position);
  const upper = f32x4.mul(weight, f32x4.sub(position, bin));
  // Adding 2^23 leaves a whole number in the low bits, which is quicker than the saturating conversion.
  const offset = f32x4.add(f32x4.mul(bin, f32x4.splat(<f32>cell)), f32x4.splat(8388608));
  v128.store(at, i32x4.add(offset, i32x4.splat(<i32>bins - reinterpret<i32>(<f32>8388608))));
  v128.store(at, f32x4.sub(weight, upper), PLANE);
  v128.store(at, upper, 2 * PLANE);
}

/** Abramowitz and Stegun 4.4.47, within 1.2e-5 up to 45°. Past that it keeps growing, off the detector. */
function arcTangent(x: v128): v128 {
  const square = f32x4.mul(x, x);
  let sum = f32x4.add(f32x4.mul(square, f32x4.splat(0.0208351)), f32x4.splat(-0.085133));
  sum = f32x4.add(f32x4.mul(square, sum), f32x4.splat(0.180141));
  sum = f32x4.add(f32x4.mul(square, sum), f32x4.splat(-0.3302995));
  return f32x4.mul(x, f32x4.add(f32x4.mul(square, sum), f32x4.splat(0.999866)));
}

function addTaps(vectors: i32, pixels: usize, width: i32, count: i32): void {
  for (let x = 0; x < width; x++) {
    const pixel = pixels + x * vectors * 16;
    let sum0 = v128.load(pixel);
    let sum1 = vectors > 1 ? v128.load(pixel, 16) : sum0;
    let sum2 = vectors > 2 ? v128.load(pixel, 32) : sum0;
    let sum3 = vectors > 2 ? v128.load(pixel, 48) : sum0;
    const end = taps + count * BAND * 4;
    for (let tap = taps + x * 4; tap < end; tap += BAND * 4) {
      const low = load<usize>(tap);
      const high = low + vectors * 16;
      const lower = v128.load32_splat(tap, PLANE);
      const upper = v128.load32_splat(tap, 2 * PLANE);
      sum0 = inline.always(addWeighted(sum0, v128.load(low), lower, v128.load(high), upper));
      if (vectors > 1) sum1 = inline.always(addWeighted(sum1, v128.load(low, 16), lower, v128.load(high, 16), upper));
      if (vectors > 2) sum2 = inline.always(addWeighted(sum2, v128.load(low, 32), lower, v128.load(high, 32), upper));
      if (vectors > 2) sum3 = inline.always(addWeighted(sum3, v128.load(low, 48), lower, v128.load(high, 48), upper));
    }
    v128.store(pixel, sum0);
    if (vectors > 1) v128.store(pixel, sum1, 16);
    if (vectors > 2) v128.store(pixel, sum2, 32);
    if (vectors > 2) v128.store(pixel, sum3, 48);
  }
}

function addWeighted(sum: v128, low: v128, lower: v128, high: v128, upper: v128): v128 {
  return f32x4.add(sum, f32x4.add(f32x4.mul(low, lower), f32x4.mul(high, upper)));
}
