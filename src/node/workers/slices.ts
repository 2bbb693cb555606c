import { scoreSlice } from "../../evaluation/metrics.ts";
import { correctMetal, type MetalCorrector, type SliceFacts } from "../../metal/correct.ts";
import { withoutMetal } from "../../metal/projections.ts";
import { type Model, type Network, openNetwork } from "../../nn/model-file.ts";
import { paperMetalCase, paperSparseCases } from "../../simulation/paper-protocol.ts";
import { withPhotonNoise } from "../../simulation/sparse-scan.ts";
import { wideMetalCase } from "../../simulation/wide-protocol.ts";
import type { Scanner } from "../../simulation/wide-scanner.ts";
import { correctSparse } from "../../sparse/correct.ts";
import type { ScanHint } from "../../sparse/from-image.ts";
import { cascadeFromProjections, type SparseScan } from "../../sparse/from-projections.ts";
import { backprojectConeViews, filterConeViews, projectConeViews } from "../../tomography/cone.ts";
import { fbp } from "../../tomography/fbp.ts";
import type { Filter } from "../../tomography/filter.ts";
import type { ConeGeometry, Geometry } from "../../tomography/geometry.ts";
import { backproject, project } from "../../tomography/projector.ts";
import type { Mask, Slice } from "../../volume/image.ts";
import { replaced } from "../../volume/masks.ts";
import type { PaddingRange } from "../../volume/padding.ts";
import { Random } from "../../volume/random.ts";
import { nativeRuntime } from "../onnx-runtime.ts";

/** A model and where to run it. A worker keeps the network open while tasks come with the same `id`. */
export interface NetworkOrder {
  id: string;
  model: Omit<Model, "weights">;
  device: string;
  threads: number;
}

let open: { id: string; network: Network } | undefined;

async function networkFor({ id, model, device, threads }: NetworkOrder): Promise<Network> {
  if (open?.id === id) return open.network;
  const previous = open;
  open = undefined;
  await previous?.network.release();
  open = { id, network: await openNetwork(nativeRuntime(device, threads), model) };
  return open.network;
}

export function nothing(_task: undefined): void {}

export type MetalOrder = MetalCorrector<NetworkOrder>;

export async function metal({ order, slice, ...facts }: { order: MetalOrder; slice: Slice } & SliceFacts) {
  return correctMetal(
    "network" in order ? { ...order, network: await networkFor(order.network) } : order,
    slice,
    facts,
  );
}

export async function sparse({
  order,
  slice,
  ...facts
}: { order: NetworkOrder; slice: Slice; padding?: PaddingRange } & ScanHint) {
  return correctSparse(await networkFor(order), slice, facts);
}

export async function cascade({
  order,
  slice,
  scan,
  implant,
}: {
  order: NetworkOrder;
  slice: Slice;
  scan: SparseScan;
  implant?: Mask;
}) {
  const network = await networkFor(order);
  if (!implant) return cascadeFromProjections(network, slice, scan);
  const sinogram = withoutMetal(scan, slice, implant);
  return replaced(await cascadeFromProjections(network, slice, { ...scan, sinogram }), implant, slice.values);
}

/** The network's raw output. */
export async function runNetwork({ order, slice }: { order: NetworkOrder; slice: Slice }) {
  return (await networkFor(order)).run(slice);
}

/** With a `scanner`, the protocol is `wide`. */
export function simulateMetal({ slice, keys, scanner }: { slice: Slice; keys: number[]; scanner?: Scanner }) {
  const random = new Random(...keys);
  return scanner ? wideMetalCase(slice, scanner, random) : paperMetalCase(slice, random);
}

export function simulateSparse(task: {
  slice: Slice;
  keys: number[];
  views: number;
  photons?: number;
  oversample?: number;
}) {
  const { slice, keys, views, photons, oversample } = task;
  const [exact] = paperSparseCases(slice, [views], oversample);
  return photons === undefined ? exact : withPhotonNoise(exact, photons, new Random(...keys));
}

export function score(task: Parameters<typeof scoreSlice>) {
  return scoreSlice(...task);
}

export function operate(task: {
  operator: "project" | "backproject" | "fbp";
  geometry: Geometry;
  planes: Float32Array[];
  filter?: Filter;
}) {
  const { operator, geometry, planes, filter } = task;
  return operator === "fbp" ? fbp(geometry, planes, filter) : { project, backproject }[operator](geometry, planes);
}

type ConeTask<T> = T & { geometry: ConeGeometry };

export function projectCone({
  geometry,
  slices,
  first,
  count,
}: ConeTask<{ slices: Float32Array[]; first: number; count: number }>) {
  return projectConeViews(geometry, slices, first, count);
}

export function filterCone(
  task: ConeTask<{ views: Float32Array[]; weights: Float32Array; filter: Filter; filtered: Float32Array }>,
) {
  filterConeViews(task.geometry, task.views, task.weights, task.filter, task.filtered);
}

export function backprojectCone(
  task: ConeTask<{ filtered: Float32Array; firstView: number; slices: Float32Array[]; firstRow: number; rows: number }>,
) {
  backprojectConeViews(task.geometry, task.filtered, task.firstView, task.slices, task.firstRow, task.rows);
}
