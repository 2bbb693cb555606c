import { heldOut, type Patient, restored, stored } from "../../training/data.ts";
import { InputError } from "../../volume/errors.ts";
import { resampled, squared } from "../../volume/image.ts";
import { readSorted, subfolder } from "../training-data.ts";

export type Splits = Record<"train" | "validation" | "test", Patient[]>;

const TEST_ONE_IN = 5;
const HALF_SIDE = 256;

/** A folder's `train`, `validation` and `test` subfolders, or else its patients dealt out. */
export async function readSplits(folder: string, signal?: AbortSignal): Promise<Splits> {
  const read = async (name: string) => {
    const path = await subfolder(folder, name);
    return path === undefined ? undefined : [...(await readSorted(path, false, signal)).values()];
  };
  const [train, validation, test] = [await read("train"), await read("validation"), await read("test")];
  if (train && validation && test) return { train, validation, test };
  const all = train ?? [...(await readSorted(folder, false, signal)).values()];
  const [rest, dealt] = test ? [all, test] : fold(all, 0);
  if (rest.length < (validation ? 2 : 3)) {
    throw new InputError(
      `${folder}: holds too few patients: two to train on, one to validate and one to test are needed`,
    );
  }
  return { ...(validation ? { train: rest, validation } : withValidation(rest)), test: dealt };
}

/** The patients outside and inside one fifth. */
export function fold(patients: Patient[], index: number): [rest: Patient[], fifth: Patient[]] {
  const isIn = (_: Patient, i: number) => i % TEST_ONE_IN === index;
  return [patients.filter((patient, i) => !isIn(patient, i)), patients.filter(isIn)];
}

export function withValidation(patients: Patient[]): Omit<Splits, "test"> {
  const validation = [...heldOut(new Map(patients.map((patient, i) => [`${i}`, patient]))).values()];
  return { train: patients.filter((patient) => !validation.includes(patient)), validation };
}

/** Scans with real metal: those to train on, and those to look at, which are the same if there is no `test` subfolder. */
export async function readRealMetal(folder: string, signal?: AbortSignal) {
  const read = async (path: string) => [...(await readSorted(path, true, signal)).values()];
  const train = await read((await subfolder(folder, "train")) ?? folder);
  const testPath = await subfolder(folder, "test");
  return { train, test: testPath === undefined ? undefined : await read(testPath) };
}

/** At 256 x 256, as the first paper has its comparison with ADN. Smaller slices stay as they are. */
export function halved(patients: Patient[]): Patient[] {
  return patients.map((slices) =>
    slices.map((slice) => {
      const { size, embed } = squared(slice);
      if (size <= HALF_SIDE) return slice;
      const values = resampled({ rows: size, columns: size, values: embed(restored(slice).values, -1000) }, HALF_SIDE);
      return stored({ rows: HALF_SIDE, columns: HALF_SIDE, spacingMm: (slice.spacingMm * size) / HALF_SIDE, values });
    }),
  );
}
