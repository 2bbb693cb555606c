/** out[i] = sum of taps[t] * values[i + t * stride], for `count` values rounded up to a multiple of 16. */
export function weighNeighbours(out: usize, values: usize, count: i32, stride: i32, taps: usize, tapCount: i32): void {
  for (let at = 0; at < 4 * count; at += 64) {
    let sum0 = f32x4.splat(0);
    let sum1 = sum0;
    let sum2 = sum0;
    let sum3 = sum0;
    for (let tap = 0; tap < tapCount; tap++) {
      const weight = v128.load32_splat(taps + 4 * tap);
      const near = values + at + 4 * stride * tap;
      sum0 = f32x4.add(sum0, f32x4.mul(weight, v128.load(near)));
      sum1 = f32x4.add(sum1, f32x4.mul(weight, v128.load(near, 16)));
      sum2 = f32x4.add(sum2, f32x4.mul(weight, v128.load(near, 32)));
      sum3 = f32x4.add(sum3, f32x4.mul(weight, v128.load(near, 48)));
    }
    v128.store(out + at, sum0);
    v128.store(out + at, sum1, 16);
    v128.store(out + at, sum2, 32);
    v128.store(out + at, sum3, 48);
  }
}
