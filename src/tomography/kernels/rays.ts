// Joseph's method: a ray steps along the image axis nearer to its direction and interpolates across the other.
// Both directions walk the same steps, so one is exactly the adjoint of the other.

/** Neighbouring views of one bin cross nearly the same pixels, so taken together they stay in the cache. */
const VIEWS_AT_ONCE = 8;
const FIXED_ONE: f64 = 4294967296.0;

/**
 * `image` has a border of one zero cell. `views` holds (cos, sin); `bins` holds (cos, sin, offset in pixels).
 * A ray whose cell is all zero on entry is skipped.
 */
export function projectRays(
  vectors: i32,
  image: usize,
  size: i32,
  sinogram: usize,
  views: usize,
  viewCount: i32,
  bins: usize,
  binCount: i32,
): void {
  if (vectors === 4) inline.always(walk(false, 4, image, size, sinogram, views, viewCount, bins, binCount));
  else if (vectors === 2) inline.always(walk(false, 2, image, size, sinogram, views, viewCount, bins, binCount));
  else inline.always(walk(false, 1, image, size, sinogram, views, viewCount, bins, binCount));
}

export function backprojectRays(
  vectors: i32,
  image: usize,
  size: i32,
  sinogram: usize,
  views: usize,
  viewCount: i32,
  bins: usize,
  binCount: i32,
): void {
  walk(true, vectors, image, size, sinogram, views, viewCount, bins, binCount);
}

function walk(
  adjoint: bool,
  vectors: i32,
  image: usize,
  size: i32,
  sinogram: usize,
  views: usize,
  viewCount: i32,
  bins: usize,
  binCount: i32,
): void {
  const cell = vectors * 16;
  const row = (size + 2) * cell;
  const middle = <f64>(size - 1) / 2;
  for (let firstView = 0; firstView < viewCount; firstView += VIEWS_AT_ONCE) {
    const endView = min(viewCount, firstView + VIEWS_AT_ONCE);
    for (let bin = 0; bin < binCount; bin++) {
      const fanCos = load<f64>(bins + bin * 24);
      const fanSin = load<f64>(bins + bin * 24, 8);
      const offset = load<f64>(bins + bin * 24, 16);
      for (let view = firstView; view < endView; view++) {
        const ray = sinogram + (view * binCount + bin) * cell;
        let isWanted = false;
        for (let at = 0; at < cell; at += 16) isWanted = isWanted || v128.any_true(v128.load(ray + at));
        if (!isWanted) continue;

        // The ray is y cos - x sin = offset.
        const viewCos = load<f64>(views + view * 16);
        const viewSin = load<f64>(views + view * 16, 8);
        const cos = viewCos * fanCos + viewSin * fanSin;
        const sin = viewSin * fanCos - viewCos * fanSin;
        const byColumn = abs(cos) >= abs(sin);
        const along = byColumn ? cell : row;
        const across = byColumn ? row : cell;
        const slope = byColumn ? sin / cos : cos / sin;
        const start = (byColumn ? offset / cos : -offset / sin) - slope * middle + middle + 1;

        // The steps at which start + slope * step lies inside the border.
        const safeSlope: f64 = abs(slope) < 1e-12 ? 1e-12 : slope;
        const enters = (1e-4 - start) / safeSlope;
        const leaves = (<f64>size + 1 - 1e-4 - start) / safeSlope;
        const first = <i32>ceil(min(<f64>size, max(0.0, min(enters, leaves))));
        const last = <i32>floor(max(-1.0, min(<f64>size - 1, max(enters, leaves))));

        const length = f32x4.splat(<f32>(1 / max(abs(cos), abs(sin))));
        const advance = <i64>(slope * FIXED_ONE);
        let position = <i64>((start + slope * <f64>first) * FIXED_ONE);
        let line = image + (first + 1) * along;
        let sum0 = f32x4.splat(0);
        let sum1 = sum0;
        let sum2 = sum0;
        let sum3 = sum0;
        for (let step = first; step <= last; step++) {
          const low = line + <i32>(position >> 32) * across;
          const high = low + across;
          const share = f32x4.splat(reinterpret<f32>((<u32>position >>> 9) | 0x3f800000) - 1);
          if (adjoint) {
            for (let at = 0; at < cell; at += 16) {
              const value = f32x4.mul(v128.load(ray + at), length);
              const part = f32x4.mul(value, share);
              v128.store(low + at, f32x4.add(v128.load(low + at), f32x4.sub(value, part)));
              v128.store(high + at, f32x4.add(v128.load(high + at), part));
            }
          } else {
            sum0 = inline.always(addBetween(sum0, v128.load(low), v128.load(high), share));
            if (vectors > 1) sum1 = inline.always(addBetween(sum1, v128.load(low, 16), v128.load(high, 16), share));
            if (vectors > 2) sum2 = inline.always(addBetween(sum2, v128.load(low, 32), v128.load(high, 32), share));
            if (vectors > 2) sum3 = inline.always(addBetween(sum3, v128.load(low, 48), v128.load(high, 48), share));
          }
          position += advance;
          line += along;
        }
        if (adjoint) continue;
        v128.store(ray, f32x4.mul(sum0, length));
        if (vectors > 1) v128.store(ray, f32x4.mul(sum1, length), 16);
        if (vectors > 2) v128.store(ray, f32x4.mul(sum2, length), 32);
        if (vectors > 2) v128.store(ray, f32x4.mul(sum3, length), 48);
      }
    }
  }
}

function addBetween(sum: v128, low: v128, high: v128, share: v128): v128 {
  return f32x4.add(sum, f32x4.add(low, f32x4.mul(share, f32x4.sub(high, low))));
}
