import type { Mask } from "../volume/image.ts";

/** Dice's coefficient: 1 for equal masks, 0 for masks that share nothing. */
export function dice(a: Mask, b: Mask): number {
  let [both, sum] = [0, 0];
  for (let i = 0; i < a.length; i++) {
    both += a[i] & b[i];
    sum += a[i] + b[i];
  }
  return sum === 0 ? 1 : (2 * both) / sum;
}
