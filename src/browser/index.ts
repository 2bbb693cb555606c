export type { Scale } from "../correction/calibration.ts";
export type { Progress } from "../correction/in-order.ts";
export { InputError, UsageError } from "../volume/errors.ts";
export type { Mask, Slice } from "../volume/image.ts";
export { volumeOf } from "../volume/volume.ts";
export { type Cleaned, type CleanOptions, type MetalOptions, metal, phantom, sparse } from "./clean.ts";
export { type BrowserVolume, listSeries, type ReadOptions, readScan, toDicomZip, toNifti } from "./files.ts";
export type { BrowserDevice } from "./runtime.ts";
