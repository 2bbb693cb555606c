import { createMetalMethod } from "../src/correction/methods.ts";
import { planCorrection } from "../src/correction/pipeline.ts";
import { slicesOf } from "../src/formats/scan.ts";
import { correctMetal } from "../src/metal/correct.ts";
import { readScan } from "../src/node/io/read-scan.ts";
import { dilate } from "../src/volume/masks.ts";
import { sliceOf, volumeOf } from "../src/volume/volume.ts";
import { shared } from "./helpers.js";

/** Runs the pipeline of `metal` without files or workers. `correct` replaces LI, and `onRead` observes each read. */
export async function correctInMemory(input, { scale, thresholdHu, correct = correctWithLi, onRead } = {}) {
  const warnings = [];
  const onWarning = (message) => warnings.push(message);
  const { placement, read } = slicesOf(volumeOf(input));
  const scan = { placement, read: (index) => read(index).finally(() => onRead?.(index)) };
  const method = createMetalMethod(async () => correct, { thresholdHu, onWarning });
  const { calibrated, pairs } = await planCorrection(scan, "metal", method, { name: "", cores: 1, scale, onWarning });
  const slices = [];
  for await (const [, corrected] of pairs()) slices.push(corrected);
  return { calibrated, slices, warnings };
}

const correctWithLi = ({ slice, ...facts }) => correctMetal({ method: "li" }, slice, facts);

export async function readCase(name) {
  const volume = await readScan(shared(`cases/images/${name}.nii.gz`));
  return volume.slices.map((_, index) => sliceOf(volume, index));
}

export function computeRmse(actual, expected, indices = [...expected.keys()]) {
  return Math.sqrt(indices.reduce((sum, i) => sum + (actual[i] - expected[i]) ** 2, 0) / indices.length);
}

/** Over the soft tissue of a simulated case, without the metal and its blooming. */
export function computeTissueRmse(values, { truth, mask }) {
  const nearMetal = dilate(truth, mask, 2);
  const indices = [...values.keys()].filter((i) => Math.abs(truth.values[i]) < 200 && !nearMetal[i]);
  return computeRmse(values, truth.values, indices);
}
