import { checkScale, type Scale } from "../../correction/calibration.ts";
import { asStored, type Correction, type Method, type Pairs, planCorrection } from "../../correction/pipeline.ts";
import { ChangeTally, changeFacts } from "../../evaluation/change.ts";
import { ComparisonBuilder, REPORT_VOXELS } from "../../evaluation/comparison.ts";
import type { Scan } from "../../formats/scan.ts";
import { UsageError } from "../../volume/errors.ts";
import { mapValues } from "../../volume/image.ts";
import type { DeviceOptions } from "../devices.ts";
import { withFile } from "../io/files.ts";
import { checkApart, overlap } from "../io/output.ts";
import { checkPageOutput, writePage } from "../io/page-file.ts";
import { type InputOptions, withAligned, withScan } from "../io/read-scan.ts";
import { type AddSlice, checkScanOutput, isDicomOutput, writeSlices } from "../io/write-scan.ts";
import { isUrl } from "../pacs/address.ts";
import { coresFor, type JobOptions } from "../pool.ts";

export interface ScanJobOptions extends JobOptions, InputOptions {
  /** An image file, a folder or zip of them, or the DICOMweb URL of a study or series. */
  input: string;
  /** Its extension picks the format; with none, it is a folder of DICOM files. A URL is a DICOMweb server. */
  output: string;
  force?: boolean;
}

export interface CorrectionOptions extends ScanJobOptions, DeviceOptions {
  /** Where to write what was removed: the input less the output. */
  difference?: string;
  /** Where to write a page that shows the scan before and after. */
  report?: string;
  /** A trained model, instead of the one that ships. */
  model?: string;
  /** `auto` (default), `hu`, or the scan's own values of air and soft tissue. */
  scale?: Scale;
  /** Other scans are being cleaned at the same time, so even a short one takes one core a slice. */
  sharesCores?: boolean;
}

type Options = CorrectionOptions & { mask?: string; saveMask?: string; uncertainty?: string; geometry?: string };

/** Checks the outputs, and opens the input. */
export async function withCheckedScan<T>(
  options: Options & { anyImage?: boolean },
  work: (scan: Scan) => Promise<T>,
): Promise<T> {
  const { input, force, signal } = options;
  signal?.throwIfAborted();
  const outputs = [options.output, options.difference, options.saveMask, options.uncertainty, options.report].filter(
    (path) => path !== undefined,
  );
  for (const [i, path] of outputs.entries()) {
    const check = path === options.report ? checkPageOutput : checkScanOutput;
    await check(path, { inputs: [input, options.model, options.mask, options.geometry], force });
    for (const other of outputs.slice(0, i)) {
      if (await overlap(path, other)) throw new UsageError(`${path}: is, holds or lies within the output ${other}`);
    }
  }
  return withScan(input, options, async (scan) => {
    for (const path of outputs) if (!isUrl(path)) await withFile(path, () => checkApart(path, scan.companions ?? []));
    return work(scan);
  });
}

/** Runs a method from the input's files to the outputs'. */
export async function correctScan(
  options: Options,
  kind: "metal" | "sparse",
  name: string,
  method: Method,
): Promise<Correction> {
  const { input, output, difference, saveMask, uncertainty, report, signal } = options;
  checkScale(options.scale);
  const action = `${kind} ${name}`;
  return withCheckedScan(options, async (scan) => {
    const { calibrated, pairs } = await planCorrection(scan, kind, method, {
      ...options,
      name: input,
      cores: coresFor(options),
    });
    const writing = <T>(path: string | undefined, what: string, produce: (add?: AddSlice) => Promise<T>) =>
      path === undefined
        ? produce()
        : writeSlices({ path, placement: scan.placement, action: what, input, signal }, produce);
    const record = async (
      slices: Pairs,
      ...[addOutput, addDifference, addMask, addUncertainty]: (AddSlice | undefined)[]
    ) => {
      const tally = new ChangeTally();
      const page = new ComparisonBuilder(scan.placement, REPORT_VOXELS);
      for await (const [before, after] of slices) {
        const values = asStored(before, after.values, isDicomOutput(output));
        tally.add(before.values, values);
        if (report !== undefined) page.add(before.values, values, after.implant);
        await addOutput?.({ ...before, values });
        await addDifference?.({ values: mapValues(before.values, (hu, i) => hu - values[i]) });
        await addMask?.({ values: new Float32Array(after.implant ?? new Uint8Array(values.length)) });
        await addUncertainty?.({ values: after.deviation ?? new Float32Array(values.length) });
      }
      const correction = { ...tally.change, calibrated };
      if (report !== undefined)
        await writePage(report, page.finish(["Before", "After"], changeFacts(action, correction)));
      return correction;
    };
    const run = (mask?: Scan) =>
      writing(output, action, (addOutput) =>
        writing(difference, `${action} difference`, (addDifference) =>
          writing(saveMask, `${action} mask`, (addMask) =>
            writing(uncertainty, `${action} uncertainty`, (addUncertainty) =>
              record(pairs(mask), addOutput, addDifference, addMask, addUncertainty),
            ),
          ),
        ),
      );
    return options.mask === undefined ? run() : withAligned(options.mask, scan, input, run);
  });
}
