import { writeSlices } from "../io/write-scan.ts";
import { type ScanJobOptions, withCheckedScan } from "./correction.ts";

export type ConvertOptions = ScanJobOptions;

/** Writes an image in another format, with each voxel where it was. It need not be CT. */
export function convert(options: ConvertOptions): Promise<{ slices: number }> {
  const { input, output, signal, onProgress } = options;
  return withCheckedScan({ ...options, anyImage: true }, ({ placement, read }) =>
    writeSlices({ path: output, placement, action: "convert", input, signal }, async (add) => {
      const total = placement.positions.length;
      for (let index = 0; index < total; index++) {
        await add(await read(index));
        onProgress?.({ done: index + 1, total });
      }
      return { slices: total };
    }),
  );
}
