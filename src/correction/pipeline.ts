// What `metal` and `sparse` share, on any platform. Slices flow through a method a few at a time.

import pLimit from "p-limit";
import type { Change } from "../evaluation/change.ts";
import { readWhole, type Scan, type ScanSlice, type Slices, slicesOf } from "../formats/scan.ts";
import type { AxialStack } from "../metal/tracking.ts";
import { inAxialPlanes, isAxial } from "../volume/axial.ts";
import { naming } from "../volume/errors.ts";
import { type Mask, mapValues, type Slice } from "../volume/image.ts";
import { maskWhere } from "../volume/masks.ts";
import type { PaddingRange } from "../volume/padding.ts";
import { scaled } from "../volume/vectors.ts";
import { length } from "../volume/volume.ts";
import { type Calibration, calibrate, inGreyValues, type Scale } from "./calibration.ts";
import { inOrderOn, type JobOptions } from "./in-order.ts";

export type { AxialStack };

/** A slice that did not change is the very array that was given. */
interface Corrected {
  values: Float32Array;
  implant?: Mask;
  /** The predicted standard deviation of each pixel's error, in the unit of `values`. */
  deviation?: Float32Array;
}

/** Each slice, before and after. */
export type Pairs = AsyncGenerator<[ScanSlice, Corrected]>;

/** Creates the function that corrects each slice of a stack, in HU. That is called in ascending order of `index`. */
export type Method = (
  stack: AxialStack,
) => Promise<
  (slice: Slice, padding: PaddingRange | undefined, context: { index: number; mask?: Mask }) => Promise<Corrected>
>;

export type Correction = Change & {
  /** True if the scan was not in HU. It was scaled by its air and soft tissue, and the change is in its own values. */
  calibrated: boolean;
};

export interface Flow extends JobOptions {
  /** Of the input, for messages. */
  name: string;
  cores: number;
  scale?: Scale;
  onWarning?: (message: string) => void;
}

/** The actions that `metal`, `sparse` and a correcting `reconstruct` record in their outputs. */
const CORRECTION_ACTION = /^(metal|sparse|FBP|FDK) /;

/** Finds the scan's scale. `pairs` then corrects its slices, and gives them in that scale and in its own planes. */
export async function planCorrection(
  scan: Slices & Pick<Scan, "action">,
  kind: "metal" | "sparse",
  method: Method,
  flow: Flow,
) {
  const onWarning = (predicate: string) => flow.onWarning?.(`${flow.name || "The scan"} ${predicate}`);
  if (scan.action && CORRECTION_ACTION.test(scan.action)) {
    onWarning(`is already an output of destreak (${scan.action}); use the original scan unless that is intended.`);
  }
  const calibration = await naming(flow.name, () =>
    calibrate(scan, { scale: flow.scale, isSparse: kind === "sparse", onWarning }),
  );
  return {
    calibrated: calibration !== undefined,
    pairs: (mask?: Slices) =>
      (isAxial(scan.placement) ? streamed : resliced)(scan, mask, method, { ...flow, calibration }),
  };
}

/** Values in the form that they will be stored in, so that the report and the difference describe the file. */
export function asStored({ values: before, source }: ScanSlice, values: Float32Array, isDicom: boolean): Float32Array {
  if (values === before) return values;
  if (source && isDicom) return source.hounsfield(source.encode(values));
  return before.every(Number.isInteger) ? mapValues(values, Math.round) : values;
}

type CalibratedFlow = Flow & { calibration?: Calibration };

async function readInHu({ placement, read }: Slices, index: number, calibration?: Calibration) {
  const { columns, rows, columnStep } = placement;
  const stored = await read(index);
  const toHu = (value: number) => Math.fround(calibration ? calibration.toHu(value) : value);
  const values = calibration ? mapValues(stored.values, calibration.toHu) : stored.values;
  return {
    stored,
    slice: { columns, rows, spacingMm: length(columnStep), values },
    padding: stored.padding?.map(toHu) as PaddingRange | undefined,
    maxStorableHu: stored.source && toHu(stored.source.maxStorableValue),
  };
}

async function* streamed(scan: Slices, mask: Slices | undefined, method: Method, options: CalibratedFlow): Pairs {
  const { calibration } = options;
  const sliceCount = scan.placement.positions.length;
  // A method may read ahead. Those slices are cached until they are corrected, so that each is decoded once.
  const cache = new Map<number, ReturnType<typeof readInHu>>();
  let firstCachedIndex = Infinity;
  const serialize = pLimit(1);
  const readSlice = (index: number) => {
    const result = cache.get(index) ?? serialize(readInHu, scan, index, calibration);
    if (index >= firstCachedIndex) cache.set(index, result);
    return result;
  };
  const sliceSpacingMm = length(scan.placement.sliceStep);
  const correct = await method({ sliceCount, sliceSpacingMm, isRescaled: calibration !== undefined, readSlice });

  firstCachedIndex = 0;
  const read = async (index: number) => ({ index, ...(await readSlice(index)), outline: await mask?.read(index) });
  const pairs = inOrderOn(
    options.cores,
    sliceCount,
    read,
    options,
    async ({ index, stored, slice, padding, outline }): Promise<[ScanSlice, Corrected]> => {
      const corrected = await correct(slice, padding, { index, mask: outline && maskWhere(outline.values, Boolean) });
      if (!calibration) return [stored, corrected];
      const { values, implant, deviation } = corrected;
      if (values === slice.values) return [stored, { values: stored.values }];
      const greyValues = inGreyValues(calibration, stored.values, values);
      return [
        stored,
        { values: greyValues, implant, deviation: deviation && scaled(deviation, calibration.greyPerHu) },
      ];
    },
  );
  for await (const pair of pairs) {
    cache.delete(firstCachedIndex++);
    yield pair;
  }
}

/** A coronal or sagittal stack has to be held whole to be cut the other way. */
async function* resliced(scan: Slices, mask: Slices | undefined, method: Method, options: CalibratedFlow): Pairs {
  const volume = await readWhole(scan, options.name);
  const { axial, restore } = await naming(options.name, () => inAxialPlanes(volume));
  const outlines = mask && slicesOf(inAxialPlanes(await readWhole(mask, options.name)).axial);
  const results: Corrected[] = [];
  for await (const [, corrected] of streamed(slicesOf(axial), outlines, method, options)) results.push(corrected);
  const zeros = new Float32Array(axial.columns * axial.rows);
  const slices = restore(results.map(({ values }) => values));
  const implants = restore(results.map(({ implant }) => (implant ? new Float32Array(implant) : zeros)));
  const deviations = results.some(({ deviation }) => deviation)
    ? restore(results.map(({ deviation }) => deviation ?? zeros))
    : undefined;
  for (const [i, values] of slices.entries()) {
    yield [await scan.read(i), { values, implant: new Uint8Array(implants[i]), deviation: deviations?.[i] }];
  }
}
