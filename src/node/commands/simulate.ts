import { writeFile } from "node:fs/promises";
import { npyHeader } from "../../formats/npy.ts";
import { checkEvenSpacing } from "../../formats/raw-layout.ts";
import { checkViewCount } from "../../simulation/paper-protocol.ts";
import type { Geometry } from "../../tomography/geometry.ts";
import { InputError, UsageError } from "../../volume/errors.ts";
import { withoutPadding } from "../../volume/padding.ts";
import { length, sliceOf, volumeOf } from "../../volume/volume.ts";
import { withFile } from "../io/files.ts";
import { checkOutput, writeFolder } from "../io/output.ts";
import { type InputOptions, readScan } from "../io/read-scan.ts";
import { writeScan } from "../io/write-scan.ts";
import type { JobOptions } from "../pool.ts";
import { simulateCone, simulateSlices } from "../simulations.ts";
import { checkChoice, checkSeed } from "./checks.ts";

export interface SimulateOptions extends JobOptions, InputOptions {
  kind: "metal" | "sparse";
  /** A scan without artifacts. Each slice is its own case. */
  input: string;
  /** The folder for artifact.nii.gz, truth.nii.gz, projections.npy, geometry.json and, for metal, mask.nii.gz. */
  output: string;
  seed?: number;
  /** For `sparse`: how many of 720 views are kept; 60 by default. */
  views?: number;
  /** For `sparse`: Poisson noise, from this many photons a ray. The truth has none. */
  photons?: number;
  /** For `sparse`: projects from a grid this many times finer than the reconstruction's. */
  oversample?: number;
  protocol?: "paper" | "wide";
  /** With `cone`, the volume is one case, scanned on a flat panel. */
  beam?: "cone";
  force?: boolean;
}

export interface SimulateResult {
  slices: number;
  geometry: Geometry;
}

const FILE_NAMES = /^((artifact|truth|mask)\.nii\.gz|projections\.npy|geometry\.json)$/;

export async function simulate(options: SimulateOptions): Promise<SimulateResult> {
  const { kind, input, output, seed = 0, views = 60, protocol = "paper", beam, force, signal } = options;
  checkChoice("kind", kind, ["metal", "sparse"]);
  if (beam !== undefined) checkChoice("other beam", beam, ["cone"]);
  checkChoice(`${beam ?? kind} protocol`, protocol, kind === "metal" && !beam ? ["paper", "wide"] : ["paper"]);
  checkSeed(seed);
  checkViewCount(views);
  const { photons, oversample } = options;
  if (kind === "metal" && options.views !== undefined) {
    throw new UsageError("--views is for sparse; a metal protocol sets its own");
  }
  if ((kind === "metal" || beam) && (photons ?? oversample) !== undefined) {
    throw new UsageError("--photons and --oversample are for sparse views in a parallel beam");
  }
  if (photons !== undefined && !(photons >= 1)) throw new UsageError(`photons must be 1 or more, not ${photons}`);
  checkChoice("oversampling", String(oversample ?? 1), ["1", "2", "3", "4"]);
  await checkOutput(output, { inputs: [input], force, holds: FILE_NAMES });
  const volume = await readScan(input, options);
  await withFile(input, () => {
    checkEvenSpacing(volume);
    if (Math.abs(length(volume.columnStep) / length(volume.rowStep) - 1) > 0.01) {
      throw new InputError("its pixels are not square, as a scan geometry's are; resample it");
    }
  });

  const slices = volume.slices.map((_, i) => withoutPadding(sliceOf(volume, i), volume.padding));
  const sliceSpacingMm = length(volume.sliceStep);
  const scan = await (beam === "cone" ? simulateCone : simulateSlices)(slices, sliceSpacingMm, {
    ...options,
    protocol,
    seed,
    views,
  });
  // A wide case has its scanner's pixels, not the patient's.
  const placement = protocol === "wide" ? volumeOf(scan.truth, sliceSpacingMm) : volume;
  const { geometry, masks, views: frames } = scan;
  const { bins } = geometry.detector;
  const rows = frames[0].length / bins;
  const [artifact, truth] = [scan.artifact, scan.truth].map((stack) => stack.map(({ values }) => values));
  await writeFolder(output, async (pathOf) => {
    const stacks = Object.entries({ artifact, truth, ...(masks && { mask: masks }) });
    for (const [name, slices] of stacks) {
      await writeScan(pathOf(`${name}.nii.gz`), { ...placement, slices }, `simulated ${name}`, signal);
    }
    const header = npyHeader(rows > 1 ? [frames.length, rows, bins] : [frames.length, bins]);
    await writeFile(pathOf("projections.npy"), [header, ...frames.map(({ buffer }) => new Uint8Array(buffer))], {
      signal,
    });
    await writeFile(pathOf("geometry.json"), `${JSON.stringify(geometry, null, 2)}\n`);
  });
  return { slices: slices.length, geometry };
}
