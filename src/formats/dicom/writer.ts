import type { Placement } from "../../volume/volume.ts";
import type { ScanSlice } from "../scan.ts";
import { derivedSlice, newSeries } from "./derived.ts";
import { freshSlice, newStudy } from "./fresh.ts";

export const SLICE_NAME = /^slice-\d+\.dcm$/;

/** Gives the function that makes a new series' files, one slice after another. */
export function seriesWriter(placement: Placement, description: string) {
  const series = newSeries(description);
  const study = { ...newStudy(placement), ...series };
  let count = 0;
  return ({ values, source }: ScanSlice): [name: string, bytes: Uint8Array] => {
    const position = placement.positions[count++];
    const bytes = source ? derivedSlice(series, source, values, count) : freshSlice(study, position, values, count);
    return [`slice-${String(count).padStart(5, "0")}.dcm`, bytes];
  };
}
