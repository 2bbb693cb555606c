// Cone beams. Upright columns, of voxels or of detector cells, are contiguous here. A vertical line of the one maps
// onto a vertical line of the other by a stretch and a shift, so both directions come down to `addColumn`.
// A column that is read has a zero before its values and at least one after, and a length that is a multiple of four.

const FRACTION_BITS = 17;
const ONE: f32 = 131072;
const TILE = 8;
const blended = memory.data(4 * 10240, 64);

/** target[i] += (wa a + wb b)[start + i step], interpolated, for the i below `count` that land inside. */
function addColumn(
  target: usize,
  count: i32,
  a: usize,
  b: usize,
  wa: f32,
  wb: f32,
  length: i32,
  start: f32,
  step: f32,
): void {
  const first = <i32>ceil(max<f32>(0, (0.01 - start) / step));
  const end = <i32>floor(min<f32>(<f32>count, (<f32>length - 1.05 - start) / step + 1));
  if (first >= end) return;
  const advance = <i32>nearest(step * ONE);
  let position = <i32>((start + <f32>first * step) * ONE);

  const firstByte = (position >> (FRACTION_BITS + 2)) << 4;
  const endByte = min(length, ((position + (end - first - 1) * advance) >> FRACTION_BITS) + 2) << 2;
  const weightA = f32x4.splat(wa);
  const weightB = f32x4.splat(wb);
  for (let at = firstByte; at < endByte; at += 16) {
    v128.store(at, f32x4.add(f32x4.mul(v128.load(a + at), weightA), f32x4.mul(v128.load(b + at), weightB)), blended);
  }

  let positions = i32x4.add(i32x4.splat(position), i32x4.mul(i32x4.splat(advance), i32x4(0, 1, 2, 3)));
  const stride = i32x4.splat(4 * advance);
  const fractionMask = i32x4.splat((1 << FRACTION_BITS) - 1);
  const toFraction = f32x4.splat(1 / ONE);
  let out = target + first * 4;
  for (const last = target + (end - 4) * 4; out <= last; out += 16) {
    // Each load takes a value and its upper neighbour.
    let lower = v128.load64_zero((position >> FRACTION_BITS) << 2, blended);
    position += advance;
    lower = v128.load64_lane((position >> FRACTION_BITS) << 2, lower, 1, blended);
    position += advance;
    let upper = v128.load64_zero((position >> FRACTION_BITS) << 2, blended);
    position += advance;
    upper = v128.load64_lane((position >> FRACTION_BITS) << 2, upper, 1, blended);
    position += advance;
    const low = f32x4.shuffle(lower, upper, 0, 2, 4, 6);
    const high = f32x4.shuffle(lower, upper, 1, 3, 5, 7);
    const fraction = f32x4.mul(f32x4.convert_i32x4_s(v128.and(positions, fractionMask)), toFraction);
    v128.store(out, f32x4.add(v128.load(out), f32x4.add(low, f32x4.mul(fraction, f32x4.sub(high, low)))));
    positions = i32x4.add(positions, stride);
  }
  for (; out < target + end * 4; out += 4) {
    const at = blended + ((position >> FRACTION_BITS) << 2);
    const fraction = <f32>(position & ((1 << FRACTION_BITS) - 1)) / ONE;
    store<f32>(out, load<f32>(out) + load<f32>(at) + fraction * (load<f32>(at, 4) - load<f32>(at)));
    position += advance;
  }
}

/**
 * FDK's back-projection into image rows `firstRow` on, [row, column, slice], from filtered [view, bin, height].
 * Lengths are in pixels. `rowsPerSlice` is detector rows a slice at the axis, and the central plane lands on `rowCenter`.
 */
export function backprojectCone(
  volume: usize,
  firstRow: i32,
  rowCount: i32,
  size: i32,
  slices: i32,
  filtered: usize,
  views: usize,
  viewCount: i32,
  binCount: i32,
  height: i32,
  isArc: bool,
  source: f32,
  scale: f32,
  center: f32,
  rowsPerSlice: f32,
  rowCenter: f32,
): void {
  const middle = <f32>(size - 1) / 2;
  for (let top = 0; top < rowCount; top += TILE) {
    for (let left = 0; left < size; left += TILE) {
      for (let view = 0; view < viewCount; view++) {
        const cos = <f32>load<f64>(views + view * 16);
        const sin = <f32>load<f64>(views + view * 16, 8);
        for (let row = top; row < min(rowCount, top + TILE); row++) {
          for (let column = left; column < min(size, left + TILE); column++) {
            const x = <f32>column - middle;
            const y = <f32>(firstRow + row) - middle;
            let magnification = source / (source - x * cos - y * sin);
            let lateral = (y * cos - x * sin) * magnification;
            if (isArc) {
              const tangent = lateral / source;
              magnification /= sqrt<f32>(1 + tangent * tangent);
              lateral = source * Mathf.atan(tangent);
            }
            const position = center + lateral * scale;
            if (position < 0 || position >= <f32>(binCount - 1)) continue;
            const bin = floor(position);
            const weight = magnification * magnification;
            const upper = weight * (position - bin);
            const cells = filtered + (view * binCount + <i32>bin) * height * 4;
            const step = rowsPerSlice * magnification;
            const start = rowCenter - (step * <f32>(slices - 1)) / 2;
            const voxels = volume + (row * size + column) * slices * 4;
            addColumn(voxels, slices, cells, cells + height * 4, weight - upper, upper, height, start, step);
          }
        }
      }
    }
  }
}

/**
 * Joseph's method for one view, into [bin, row], from [row, column, height] with a border of one zero column. `bins`
 * holds (cos, sin, offset, slices a row for each pixel from the source). The sum is over in-plane path, in pixels.
 */
export function projectCone(
  out: usize,
  rows: i32,
  volume: usize,
  size: i32,
  height: i32,
  viewCos: f64,
  viewSin: f64,
  bins: usize,
  binCount: i32,
  source: f64,
  sliceCenter: f32,
  rowCenter: f32,
): void {
  const middle = <f64>(size - 1) / 2;
  for (let bin = 0; bin < binCount; bin++) {
    const fanCos = load<f64>(bins + bin * 32);
    const fanSin = load<f64>(bins + bin * 32, 8);
    const offset = load<f64>(bins + bin * 32, 16);
    const spread = load<f64>(bins + bin * 32, 24);
    const cos = viewCos * fanCos + viewSin * fanSin;
    const sin = viewSin * fanCos - viewCos * fanSin;
    const byColumn = abs(cos) >= abs(sin);
    const along = (byColumn ? 1 : size + 2) * height * 4;
    const across = (byColumn ? size + 2 : 1) * height * 4;
    const length = <f32>(1 / max(abs(cos), abs(sin)));
    for (let step = 0; step < size; step++) {
      const here = <f64>step - middle;
      const there = byColumn ? (offset + here * sin) / cos : (here * cos - offset) / sin;
      const position = there + middle + 1;
      if (position <= 0 || position >= <f64>size + 1) continue;
      const fromSource = source * fanCos - (byColumn ? here * cos + there * sin : there * cos + here * sin);
      const slicesPerRow = <f32>(fromSource * spread);
      const upper = length * <f32>(position - floor(position));
      const voxels = volume + (step + 1) * along + <i32>position * across;
      addColumn(
        out + bin * rows * 4,
        rows,
        voxels,
        voxels + across,
        length - upper,
        upper,
        height,
        sliceCenter - rowCenter * slicesPerRow,
        slicesPerRow,
      );
    }
  }
}
