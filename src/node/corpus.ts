import { stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { dicomScan, indexImages } from "../formats/dicom/folder.ts";
import { bySeries } from "../formats/dicom/series.ts";
import type { Scan } from "../formats/scan.ts";
import { type Patient, stored } from "../training/data.ts";
import { InputError } from "../volume/errors.ts";
import type { Slice } from "../volume/image.ts";
import { withoutPadding } from "../volume/padding.ts";
import { length } from "../volume/volume.ts";
import { entriesAt } from "./io/entries.ts";
import { filesUnder, withFile } from "./io/files.ts";
import { rawFormatOf, withScan } from "./io/read-scan.ts";

/** The slices that pass `keep`, by patient, of one file or of every volume file and CT series under a folder. */
export async function readPatients(
  path: string,
  keep: (slice: Slice) => boolean,
  signal?: AbortSignal,
): Promise<Map<string, Patient>> {
  const patients = new Map<string, Patient>();
  const add = async (patient: string, { placement, read }: Pick<Scan, "placement" | "read">) => {
    const { columns, rows, columnStep, positions } = placement;
    for (const index of positions.keys()) {
      signal?.throwIfAborted();
      const { values, padding } = await read(index);
      const slice = withoutPadding({ columns, rows, values, spacingMm: length(columnStep) }, padding);
      if (keep(slice)) patients.set(patient, [...(patients.get(patient) ?? []), stored(slice)]);
    }
  };

  const isFolder = (await withFile(path, () => stat(path))).isDirectory();
  if (!isFolder) return withScan(path, {}, (scan) => add(path, scan)).then(() => patients);
  const volumes = (await withFile(path, () => filesUnder(path))).filter(rawFormatOf);
  const stems = volumes.map((name) => name.replace(/\.\w+(\.gz)?$/i, ""));
  for (const [i, name] of volumes.entries()) {
    await withScan(join(path, name), {}, (scan) => add(patientOf(stems[i], stems), scan));
  }

  await withFile(path, async () => {
    const { entries, close } = await entriesAt(path);
    try {
      const series = bySeries((await indexImages(entries, signal)).filter(({ isCtSlice }) => isCtSlice));
      if (series.length + volumes.length === 0) {
        throw new InputError("holds no CT series, and no NIfTI, NRRD or MetaImage files");
      }
      for (const members of series) await add(members[0].patient, dicomScan(entries, members));
    } finally {
      close();
    }
  });
  return patients;
}

/** A volume file names no patient. Files in one subfolder are one patient's, and so are `name` and `name_suffix`. */
function patientOf(stem: string, stems: string[]): string {
  if (basename(stem) !== stem && new Set(stems.map(dirname)).size > 1) return dirname(stem);
  return stems.find((other) => stem.startsWith(`${other}_`)) ?? stem;
}
