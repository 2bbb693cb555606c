// Convolution by FFT. The forward transform leaves its output in bit-reversed order and the inverse takes it so,
// which spares both the shuffle. Two views travel together, as the real and the imaginary part.

/** One complex number in each of four lanes. */
const POINT = 32;

/** Turns `length` even taps, in wrap-around order, into the gains that `filterViews` takes. */
export function transformKernel(kernel: usize, length: i32, twiddles: usize, work: usize): void {
  memory.fill(work, 0, length * POINT);
  for (let i = 0; i < length; i++) store<f32>(work + i * POINT, load<f32>(kernel + i * 4));
  forward(work, length, twiddles);
  for (let i = 0; i < length; i++) store<f32>(kernel + i * 4, load<f32>(work + i * POINT) / <f32>length);
}

/**
 * Filters each view in place, and zeroes its first bin and last two. `gains` are in bit-reversed order and divided by
 * their `length`. `twiddles` holds length / 2 (cos, sin) pairs; `work` has room for `length` points.
 */
export function filterViews(
  vectors: i32,
  sinogram: usize,
  viewCount: i32,
  binCount: i32,
  gains: usize,
  length: i32,
  twiddles: usize,
  work: usize,
): void {
  const cell = vectors * 16;
  for (let view = 0; view < viewCount; view += 2) {
    // An odd last view is its own partner.
    const toPartner = view + 1 < viewCount ? binCount * cell : 0;
    const bins = sinogram + view * binCount * cell;
    for (let lanes = bins; lanes < bins + cell; lanes += 16) {
      for (let bin = 0; bin < binCount; bin++) {
        v128.store(work + bin * POINT, v128.load(lanes + bin * cell));
        v128.store(work + bin * POINT, v128.load(lanes + bin * cell + toPartner), 16);
      }
      memory.fill(work + binCount * POINT, 0, (length - binCount) * POINT);
      forward(work, length, twiddles);
      for (let i = 0; i < length; i++) {
        const gain = v128.load32_splat(gains + i * 4);
        const point = work + i * POINT;
        v128.store(point, f32x4.mul(v128.load(point), gain));
        v128.store(point, f32x4.mul(v128.load(point, 16), gain), 16);
      }
      inverse(work, length, twiddles);
      memory.fill(work, 0, POINT);
      memory.fill(work + (binCount - 2) * POINT, 0, 2 * POINT);
      for (let bin = 0; bin < binCount; bin++) {
        v128.store(lanes + bin * cell, v128.load(work + bin * POINT));
        v128.store(lanes + bin * cell + toPartner, v128.load(work + bin * POINT, 16));
      }
    }
  }
}

function forward(points: usize, length: i32, twiddles: usize): void {
  for (let half = length / 2; half >= 1; half >>= 1) inline.always(butterflies(false, points, length, half, twiddles));
}

function inverse(points: usize, length: i32, twiddles: usize): void {
  for (let half = 1; half < length; half <<= 1) inline.always(butterflies(true, points, length, half, twiddles));
}

function butterflies(backwards: bool, points: usize, length: i32, half: i32, twiddles: usize): void {
  const twiddleStep = (4 * length) / half;
  const span = half * POINT;
  for (let block = points; block < points + length * POINT; block += 2 * span) {
    let twiddle = twiddles;
    for (let a = block; a < block + span; a += POINT) {
      const b = a + span;
      const cos = v128.load32_splat(twiddle);
      const sin = v128.load32_splat(twiddle, 4);
      const aReal = v128.load(a);
      const aImaginary = v128.load(a, 16);
      const bReal = v128.load(b);
      const bImaginary = v128.load(b, 16);
      if (backwards) {
        const real = f32x4.sub(f32x4.mul(bReal, cos), f32x4.mul(bImaginary, sin));
        const imaginary = f32x4.add(f32x4.mul(bImaginary, cos), f32x4.mul(bReal, sin));
        v128.store(a, f32x4.add(aReal, real));
        v128.store(a, f32x4.add(aImaginary, imaginary), 16);
        v128.store(b, f32x4.sub(aReal, real));
        v128.store(b, f32x4.sub(aImaginary, imaginary), 16);
      } else {
        const real = f32x4.sub(aReal, bReal);
        const imaginary = f32x4.sub(aImaginary, bImaginary);
        v128.store(a, f32x4.add(aReal, bReal));
        v128.store(a, f32x4.add(aImaginary, bImaginary), 16);
        v128.store(b, f32x4.add(f32x4.mul(real, cos), f32x4.mul(imaginary, sin)));
        v128.store(b, f32x4.sub(f32x4.mul(imaginary, cos), f32x4.mul(real, sin)), 16);
      }
      twiddle += twiddleStep;
    }
  }
}
