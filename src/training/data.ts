import { InputError } from "../volume/errors.ts";
import { clamp, type Slice } from "../volume/image.ts";

/** A slice in half the memory, which all workers share. */
export type StoredSlice = Omit<Slice, "values"> & { values: Int16Array };

export type Patient = StoredSlice[];

export interface TrainingData {
  clean: Patient[];
  /** Scans with real metal. Without them, a recipe simulates its own. */
  metal: StoredSlice[];
  validation: Patient[];
}

const HOLD_OUT_ONE_IN = 8;

export function stored(slice: Slice): StoredSlice {
  const values = new Int16Array(new SharedArrayBuffer(2 * slice.values.length));
  for (let i = 0; i < values.length; i++) values[i] = Math.round(clamp(slice.values[i], -32768, 32767));
  return { ...slice, values };
}

export function restored(slice: StoredSlice): Slice {
  return { ...slice, values: new Float32Array(slice.values) };
}

/** One patient in eight, evenly through the list. */
export function heldOut(patients: Map<string, Patient>): Map<string, Patient> {
  if (patients.size < 2) {
    throw new InputError("holds one patient, and validation needs another; add one or give --validation");
  }
  const every = Math.min(patients.size, HOLD_OUT_ONE_IN);
  return new Map([...patients].filter((_, i) => i % every === every - 1));
}

/** Up to `count` slices, taken from the patients in turn and from the middle of each outwards. */
export function spreadOver(patients: Patient[], count: number): StoredSlice[] {
  const goldenRatio = (Math.sqrt(5) - 1) / 2;
  const ranked = patients.flatMap((slices) => {
    const left = [...slices];
    return slices.slice(0, count).map((_, turn) => {
      const [slice] = left.splice(Math.floor(((0.5 + turn * goldenRatio) % 1) * left.length), 1);
      return { slice, turn };
    });
  });
  return ranked
    .sort((a, b) => a.turn - b.turn)
    .slice(0, count)
    .map(({ slice }) => slice);
}
