/**
 * A scanner's stored words as Hounsfield units, for `count` rounded up to a multiple of 4. The value has `bits` bits
 * from `lowBit` up, and the rest of a word may hold anything. It is scaled in double precision.
 */
export function rescaleWords(
  out: usize,
  words: usize,
  count: i32,
  wordBytes: i32,
  bits: i32,
  lowBit: i32,
  isSigned: bool,
  slope: f64,
  intercept: f64,
): void {
  for (let i = 0; i < count; i += 4) {
    const at = words + i * wordBytes;
    let four = wordBytes === 2 ? v128.load16x4_u(at) : v128.load(at);
    if (wordBytes === 1) four = i32x4.extend_low_i16x8_u(i16x8.extend_low_i8x16_u(four));
    const top = i32x4.shl(four, 32 - bits - lowBit);
    const stored = isSigned ? i32x4.shr_s(top, 32 - bits) : i32x4.shr_u(top, 32 - bits);
    const upper = v128.shuffle<i32>(stored, stored, 2, 3, 2, 3);
    v128.store64_lane(out + 4 * i, inline.always(rescalePair(stored, isSigned, slope, intercept)), 0);
    v128.store64_lane(out + 4 * i, inline.always(rescalePair(upper, isSigned, slope, intercept)), 0, 8);
  }
}

function rescalePair(stored: v128, isSigned: bool, slope: f64, intercept: f64): v128 {
  const pair = isSigned ? f64x2.convert_low_i32x4_s(stored) : f64x2.convert_low_i32x4_u(stored);
  return f32x4.demote_f64x2_zero(f64x2.add(f64x2.mul(pair, f64x2.splat(slope)), f64x2.splat(intercept)));
}
