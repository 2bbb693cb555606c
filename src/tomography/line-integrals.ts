import { InputError } from "../volume/errors.ts";

/** The mean frames without an object, and without the beam. */
export interface FlatField {
  flat: Float32Array;
  dark: Float32Array;
}

/** No scan lets through e^-50 of its photons, so a value above this is a count. */
const LARGEST_INTEGRAL = 50;
/** A cell that counts nothing beside one that gets this much through is dead, not starved. */
const BRIGHT_NEIGHBOUR = 0.02;

/** Turns rows of `bins` measurements into finite line integrals, in place. `field` repeats along them. */
export function toLineIntegrals(values: Float32Array, bins: number, field?: FlatField): Float32Array {
  if (field) takeLogarithm(values, bins, field);
  for (let i = 0; i < values.length; i++) {
    if (!Number.isFinite(values[i])) i = bridge(values, i, bins);
    else if (values[i] > LARGEST_INTEGRAL) {
      throw new InputError(`holds ${values[i].toPrecision(3)}, too much for a line integral; for counts, give --flat`);
    }
  }
  return values;
}

function takeLogarithm(values: Float32Array, bins: number, { flat, dark }: FlatField): void {
  const through = new Float32Array(bins + 2);
  for (let start = 0; start < values.length; start += bins) {
    const cell = start % flat.length;
    for (let bin = 0; bin < bins; bin++) {
      const open = flat[cell + bin] - dark[cell + bin];
      through[bin + 1] = open > 0 ? (values[start + bin] - dark[cell + bin]) / open : Number.NaN;
    }
    for (let bin = 0; bin < bins; bin++) {
      const share = through[bin + 1];
      if (share > 0) values[start + bin] = -Math.log(share);
      else if (Number.isNaN(share) || through[bin] > BRIGHT_NEIGHBOUR || through[bin + 2] > BRIGHT_NEIGHBOUR)
        values[start + bin] = Number.NaN;
      // A starved ray is taken to have counted half a photon.
      else values[start + bin] = Math.log(Math.max(1000, 2 * (flat[cell + bin] - dark[cell + bin])));
    }
  }
}

/** Draws a line across the dead cells from `start` on in one row, and gives the last of them. */
function bridge(values: Float32Array, start: number, bins: number): number {
  const rowEnd = start - (start % bins) + bins;
  let end = start;
  while (end < rowEnd && !Number.isFinite(values[end])) end++;
  const beside = [...(start % bins > 0 ? [values[start - 1]] : []), ...(end < rowEnd ? [values[end]] : [])];
  const [left = 0, right = left] = beside;
  for (let i = start; i < end; i++) values[i] = left + ((right - left) * (i - start + 1)) / (end - start + 1);
  return end - 1;
}
