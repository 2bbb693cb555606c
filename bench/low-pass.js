// A control for the generators: all that is done around them, with a fixed filter in the network's place.
import { correctMetal } from "../dist/metal/correct.js";
import { clamp } from "../dist/volume/image.js";
import { sliceOf, volumeOf } from "../dist/volume/volume.js";

/** Flat for coarse detail, and zero for the finest. */
const TAPS = [-1, 4, 10, 4, -1].map((tap) => tap / 16);

function lowPassed({ values, rows, columns }) {
  const along = (image, stride, length) =>
    image.map((_, i) => {
      const at = Math.floor(i / stride) % length;
      return TAPS.reduce((sum, tap, k) => sum + tap * image[i + (clamp(at + k - 2, 0, length - 1) - at) * stride], 0);
    });
  return along(along(values, 1, columns), columns, rows);
}

export async function withLowPass(volume) {
  const corrector = { method: "beta-cyclegan", network: { facts: { network: { fillMetal: true } }, run: lowPassed } };
  const slices = volume.slices.map((_, i) => sliceOf(volume, i));
  for (const slice of slices) slice.values = (await correctMetal(corrector, slice)).values;
  return volumeOf(slices);
}
