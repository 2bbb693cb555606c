// Moves four planes into the lanes of one vector in each cell, or back out.

/** A plane that is turned is read down its columns. Taking this many at a time keeps their lines in the cache. */
const BAND = 16;

/**
 * `starts` holds each row's first address in the four planes, and `steps` the bytes from one column to the next.
 * Going out, the lanes are multiplied by `factor` and added to the planes.
 */
export function moveLanes(
  out: bool,
  factor: f32,
  cells: usize,
  cell: i32,
  width: i32,
  rows: i32,
  columns: i32,
  starts: usize,
  steps: usize,
): void {
  const step0 = load<i32>(steps);
  const step1 = load<i32>(steps, 4);
  const step2 = load<i32>(steps, 8);
  const step3 = load<i32>(steps, 12);
  const scale = f32x4.splat(factor);
  for (let column = 0; column < columns; column += BAND) {
    for (let row = 0; row < rows; row++) {
      let at0 = load<usize>(starts + row * 16) + column * step0;
      let at1 = load<usize>(starts + row * 16, 4) + column * step1;
      let at2 = load<usize>(starts + row * 16, 8) + column * step2;
      let at3 = load<usize>(starts + row * 16, 12) + column * step3;
      const first = cells + (row * width + column) * cell;
      const end = first + min(BAND, columns - column) * cell;
      for (let at = first; at < end; at += cell) {
        if (out) {
          // One by one, as two poses of a slice may meet at a pixel.
          const lanes = f32x4.mul(v128.load(at), scale);
          store<f32>(at0, load<f32>(at0) + f32x4.extract_lane(lanes, 0));
          store<f32>(at1, load<f32>(at1) + f32x4.extract_lane(lanes, 1));
          store<f32>(at2, load<f32>(at2) + f32x4.extract_lane(lanes, 2));
          store<f32>(at3, load<f32>(at3) + f32x4.extract_lane(lanes, 3));
        } else {
          const pair = v128.load32_lane(at1, v128.load32_zero(at0), 1);
          v128.store(at, v128.load32_lane(at3, v128.load32_lane(at2, pair, 2), 3));
        }
        at0 += step0;
        at1 += step1;
        at2 += step2;
        at3 += step3;
      }
    }
  }
}
