import { correctConeBeam } from "../../metal/cone-beam.ts";
import { findCandidates, METAL_METHODS, type MetalMethod } from "../../metal/correct.ts";
import { type Model, openNetwork } from "../../nn/model-file.ts";
import { SPARSE_METHODS, type SparseMethod } from "../../sparse/correct.ts";
import { findAxis } from "../../tomography/axis.ts";
import { missingData } from "../../tomography/coverage.ts";
import { FILTER_NAMES } from "../../tomography/filter.ts";
import { type ConeGeometry, centerBin, type Geometry, rowSpacingMm, viewCount } from "../../tomography/geometry.ts";
import { InputError, UsageError } from "../../volume/errors.ts";
import type { Mask, Slice } from "../../volume/image.ts";
import { checkFitsInMemory } from "../../volume/limits.ts";
import { volumeOf } from "../../volume/volume.ts";
import { fdk } from "../cone.ts";
import { chooseDevice, type DeviceOptions } from "../devices.ts";
import { withFile } from "../io/files.ts";
import { readGeometry } from "../io/geometry-file.ts";
import { type ProjectionFiles, Projections } from "../io/projections.ts";
import { checkScanOutput, isDicomOutput, writeScan } from "../io/write-scan.ts";
import { type LoadedCorrector, loadCorrector, loadSparseModel } from "../models.ts";
import { nativeRuntime } from "../onnx-runtime.ts";
import { coresFor, mapOnWorkers, ranges, startWorkers } from "../pool.ts";
import { type FbpOptions, fbp, project } from "../tomography.ts";
import { checkChoice } from "./checks.ts";
import { metalOrder, networkOrder } from "./orders.ts";
import { removeSparseStreaks } from "./reconstruct-sparse.ts";

export interface ReconstructOptions extends ProjectionFiles, FbpOptions, DeviceOptions {
  /** A geometry file. */
  geometry: string;
  output: string;
  /** Finds a parallel scan's axis from its projections, instead of taking `detector.center`. */
  findCenter?: boolean;
  /** Removes metal artifacts, using the projections. `true` is the default method. */
  metal?: boolean | MetalMethod;
  /** Removes the streaks of too few views, after any metal's. */
  sparse?: boolean | SparseMethod;
  force?: boolean;
  /** Told of what the scan cannot show. */
  onWarning?: (message: string) => void;
}

export interface ReconstructResult {
  slices: number;
  /** `HU`, or without `waterAttenuation`, `per mm`. */
  unit: "HU" | "per mm";
  /** The bin of the axis, as given or found. */
  center: number;
}

/** Sinograms are read in groups of this many values. */
const GROUP_VALUES = 2 ** 26;

export async function reconstruct(options: ReconstructOptions): Promise<ReconstructResult> {
  const { input, output, filter = "ramp", force, signal } = options;
  const metal = options.metal === true ? METAL_METHODS[0] : options.metal;
  const sparse = options.sparse === true ? SPARSE_METHODS[0] : options.sparse;
  checkChoice("filter", filter, FILTER_NAMES);
  if (sparse === "cascade" && filter !== "ramp") {
    throw new UsageError("cascade has the sharpness of the ramp filter; leave out --filter");
  }
  const sparseModel = sparse ? await loadSparseModel(sparse) : undefined;
  const corrector = metal ? await loadCorrector(metal) : undefined;
  await checkScanOutput(output, { inputs: [input, options.geometry, options.flat, options.dark], force });

  let geometry = await readGeometry(options.geometry);
  const water = geometry.waterAttenuation;
  const needsHu = (metal && "--metal") || (isDicomOutput(output) && "DICOM");
  if (needsHu && !water) throw new InputError(`${options.geometry}: has no waterAttenuation, and ${needsHu} needs HU`);
  if (options.findCenter && geometry.beam !== "parallel") throw new UsageError("--find-center is for parallel beams");
  for (const note of await withFile(options.geometry, () => missingData(geometry))) options.onWarning?.(note);

  const projections = await Projections.open(options, geometry);
  startWorkers(projections.rows, options);
  let slices: Slice[];
  try {
    const { size } = geometry.image;
    await withFile(input, () =>
      checkFitsInMemory(size, size, geometry.beam === "cone" ? geometry.image.slices : projections.rows),
    );
    if (options.findCenter) {
      const [sinogram] = await projections.sinograms(projections.rows >> 1, 1);
      const center = await withFile(input, () => findAxis(geometry, sinogram));
      geometry = { ...geometry, detector: { ...geometry.detector, center } } as Geometry;
    }
    slices =
      geometry.beam === "cone"
        ? await fromCone(geometry, projections, corrector, options)
        : await fromRows(geometry, projections, corrector, sparseModel, options);
  } finally {
    await projections.close();
  }

  if (sparseModel && geometry.beam === "cone") {
    await removeSparseStreaks(await networkOrder(sparseModel, slices.length, options), geometry, slices, [], options);
  }

  const volume = volumeOf(slices, geometry.beam === "cone" ? geometry.image.sliceSpacing : rowSpacingMm(geometry));
  await writeScan(
    output,
    volume,
    [geometry.beam === "cone" ? "FDK" : "FBP", metal, sparse].filter(Boolean).join(" "),
    signal,
  );
  return { slices: slices.length, unit: water ? "HU" : "per mm", center: centerBin(geometry) };
}

/** In HU if the geometry says what water is. The values change in place, as a volume may be large. */
function asSlice({ image, waterAttenuation: water }: Geometry, values: Float32Array): Slice {
  if (water) for (let i = 0; i < values.length; i++) values[i] = (values[i] / water - 1) * 1000;
  return { rows: image.size, columns: image.size, spacingMm: image.spacing, values };
}

async function fromRows(
  geometry: Geometry,
  projections: Projections,
  corrector: LoadedCorrector | undefined,
  sparseModel: Model | undefined,
  { onProgress, ...options }: ReconstructOptions,
): Promise<Slice[]> {
  const { rows } = projections;
  const order = corrector && (await metalOrder(corrector, rows, options));
  const sparseOrder = sparseModel && (await networkOrder(sparseModel, rows, options));
  const slices: Slice[] = [];
  for (const [first, count] of ranges(rows, Math.ceil(GROUP_VALUES / (viewCount(geometry) * geometry.detector.bins)))) {
    onProgress?.({ done: first, total: rows });
    const sinograms = await projections.sinograms(first, count);
    const group = (await fbp(geometry, sinograms, options)).map((values) => asSlice(geometry, values));
    slices.push(...group);
    const measured: { sinogram: Float32Array; implant?: Mask }[] = sinograms.map((sinogram) => ({ sinogram }));
    if (order) {
      const candidates = await findCandidates(group, rowSpacingMm(geometry), order);
      const bright = [...group.keys()].filter((i) => candidates[i]);
      const scan = { geometry: withWater(geometry), filter: options.filter ?? "ramp" };
      const tasks = bright.map((i) => ({
        order,
        slice: group[i],
        candidates: candidates[i],
        measured: { ...scan, sinogram: sinograms[i] },
      }));
      for (const [k, { values, implant }] of (await mapOnWorkers("metal", tasks, options)).entries()) {
        group[bright[k]].values = values;
        measured[bright[k]].implant = implant;
      }
    }
    if (sparseOrder) await removeSparseStreaks(sparseOrder, geometry, group, measured, options);
  }
  return slices;
}

async function fromCone(
  geometry: ConeGeometry,
  projections: Projections,
  corrector: LoadedCorrector | undefined,
  options: ReconstructOptions,
): Promise<Slice[]> {
  const views: Float32Array[] = [];
  const viewAt = async (index: number) => {
    const view = await projections.view(index);
    if (corrector) views[index] = view;
    return view;
  };
  const slices = (await fdk(geometry, viewAt, options.filter ?? "ramp", options)).map((values) =>
    asSlice(geometry, values),
  );
  if (!corrector) return slices;

  const runtime = async () => nativeRuntime(await chooseDevice(slices.length, options), coresFor(options));
  const opened =
    "network" in corrector
      ? { ...corrector, network: await openNetwork(await runtime(), corrector.network) }
      : corrector;
  try {
    const corrected = await correctConeBeam(opened, withWater(geometry), views, slices, {
      project: (volume) => project(geometry, volume, options),
      reconstruct: (changes) => fbp(geometry, changes, options),
    });
    return slices.map((slice, i) => ({ ...slice, values: corrected[i] }));
  } finally {
    if ("network" in opened) await opened.network.release();
  }
}

/** `reconstruct` has refused a metal method without it. */
function withWater<G extends Geometry>(geometry: G) {
  return geometry as G & { waterAttenuation: number };
}
