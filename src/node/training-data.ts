import { join } from "node:path";
import { findMetal } from "../metal/segmentation.ts";
import { heldOut, type Patient, type TrainingData } from "../training/data.ts";
import { InputError } from "../volume/errors.ts";
import { readPatients } from "./corpus.ts";
import { statOf, withFile } from "./io/files.ts";
import { checkApart } from "./io/output.ts";

export interface TrainingFolders {
  /** Scans whose slices without metal are used. If it has `train` and `validation` subfolders, only those are read. */
  clean: string;
  /** Scans whose slices with metal are used, unpaired. It may be the same folder. Without it, metal is simulated. */
  metal?: string;
  /** Clean scans of other patients. Without them, one patient in eight is held out. */
  validation?: string;
}

export async function readTrainingData(options: TrainingFolders & { signal?: AbortSignal }): Promise<TrainingData> {
  const read = (path: string, withMetal: boolean) => readSorted(path, withMetal, options.signal);
  const trainingPart = async (folder: string) => (await subfolder(folder, "train")) ?? folder;
  const cleanPath = await trainingPart(options.clean);
  const validationPath = options.validation ?? (await subfolder(options.clean, "validation"));
  if (validationPath) await withFile(validationPath, () => checkApart(validationPath, [cleanPath]));

  const clean = await read(cleanPath, false);
  const validation = validationPath
    ? await read(validationPath, false)
    : await withFile(cleanPath, () => heldOut(clean));
  // A patient who is held out gives no slices with metal either.
  const forTraining = (patients: Map<string, Patient>) =>
    [...patients].filter(([name]) => validationPath || !validation.has(name)).map(([, slices]) => slices);
  const metal =
    options.metal === undefined ? [] : forTraining(await read(await trainingPart(options.metal), true)).flat();
  if (options.metal !== undefined && metal.length === 0) {
    throw new InputError(`${options.metal}: its only metal is in the patients held out; give --validation`);
  }
  return { clean: forTraining(clean), validation: [...validation.values()], metal };
}

/** The slices with metal, or those without, by patient. */
export async function readSorted(path: string, withMetal: boolean, signal?: AbortSignal) {
  const patients = await readPatients(path, (slice) => (findMetal(slice) !== undefined) === withMetal, signal);
  if (patients.size === 0) throw new InputError(`${path}: has no slice ${withMetal ? "with" : "without"} metal`);
  return patients;
}

export async function subfolder(folder: string, name: string): Promise<string | undefined> {
  const path = join(folder, name);
  return (await statOf(path).catch(() => undefined))?.isDirectory() ? path : undefined;
}
