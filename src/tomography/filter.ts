import { centerBin, type Geometry, isArc, pitchAtAxisMm, sourceMm } from "./geometry.ts";
import { Cells } from "./lanes.ts";
import { Workspace } from "./workspace.ts";

export const FILTER_NAMES = ["ramp", "shepp-logan", "cosine", "hamming", "hann"] as const;

/** A number is the ramp under a raised cosine that ends at that gain: 1 is plain, 0 is Hann's, above 1 sharpens. */
export type Filter = (typeof FILTER_NAMES)[number] | number;

/** The gain at each frequency, from 0 to 1/2 a cycle a bin. */
export type Response = (frequency: number) => number;

export const sinc = (x: number) => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));

/** The band-limited ramp in space. Sampled in frequency instead, it would shift the mean. */
const ramp = (lag: number) => sinc(lag) / 2 - sinc(lag / 2) ** 2 / 4;

function tap(filter: Filter, lag: number): number {
  if (filter === "shepp-logan") return 2 / (Math.PI ** 2 * (1 - 4 * lag * lag));
  if (filter === "cosine") return (ramp(lag - 0.5) + ramp(lag + 0.5)) / 2;
  const side = (1 - (typeof filter === "number" ? filter : { ramp: 1, hamming: 0.08, hann: 0 }[filter])) / 4;
  return (1 - 2 * side) * ramp(lag) + side * (ramp(lag - 1) + ramp(lag + 1));
}

/** A filter along the detector's bins: FBP's, or one of any response. */
export class ViewFilter {
  /** Filtering spreads a view past the detector's ends. It keeps this many bins of those tails to each side. */
  readonly margin: number;
  readonly width: number;
  private readonly bins: number;
  private readonly gains: Float32Array;
  private readonly twiddles: Float32Array;

  constructor(geometry: Geometry, filter: Filter | Response) {
    const { bins } = geometry.detector;
    this.bins = bins;
    this.margin = tailBins(geometry);
    this.width = bins + 2 * this.margin;
    const length = 2 ** Math.ceil(Math.log2(2 * (bins + this.margin)));
    this.twiddles = new Float32Array(length).map((_, i) =>
      (i % 2 ? Math.sin : Math.cos)((2 * Math.PI * (i >> 1)) / length),
    );
    this.gains = typeof filter === "function" ? sampled(filter, length) : this.transformed(geometry, filter);
  }

  /** Filters [view, bin, lane] in place, where each view has `width` bins and `lanes` is a multiple of four. */
  apply(workspace: Workspace, address: number, views: number, lanes: number): void {
    workspace.kernels.filterViews(lanes / 4, address, views, this.width, ...this.tables(workspace, this.gains));
  }

  /** One sinogram, filtered and without the tails. */
  filtered(sinogram: Float32Array): Float32Array {
    const { bins } = this;
    const result = new Float32Array(sinogram.length);
    const inLanes = (values: Float32Array) =>
      [0, 1, 2, 3].map((lane) => {
        const rowStart = (row: number) =>
          (4 * row + lane) * bins < values.length ? (4 * row + lane) * bins : undefined;
        return { values, rowStart, columnStep: 1 };
      });
    const workspace = new Workspace();
    const rows = Math.ceil(sinogram.length / bins / 4);
    const cells = new Cells(workspace, 4, rows, bins, 0, this.margin);
    cells.load(inLanes(sinogram));
    this.apply(workspace, cells.address, rows, 4);
    cells.addTo(inLanes(result), 1);
    return result;
  }

  private transformed(geometry: Geometry, filter: Filter): Float32Array {
    const { length } = this.twiddles;
    const pitchMm = Math.abs(pitchAtAxisMm(geometry));
    const taps = new Float32Array(length).map((_, i) => {
      const lag = Math.min(i, length - i);
      // On an arc, distance is the sine of the angle. No two bins are more than a right angle apart.
      const angle = isArc(geometry) ? Math.min(Math.PI / 2, (lag * pitchMm) / sourceMm(geometry)) : 0;
      return tap(filter, lag) / sinc(angle / Math.PI) ** 2 / pitchMm;
    });
    const workspace = new Workspace();
    const tables = this.tables(workspace, taps);
    workspace.kernels.transformKernel(...tables);
    return workspace.floats(tables[0], length).slice();
  }

  private tables(workspace: Workspace, values: Float32Array): number[] {
    return [workspace.put(values), values.length, workspace.put(this.twiddles), workspace.allocate(8 * values.length)];
  }
}

function sampled(response: Response, length: number): Float32Array {
  return new Float32Array(length).map((_, i) => {
    let reversed = 0;
    for (let bit = 1; bit < length; bit *= 2) reversed = 2 * reversed + (i & bit ? 1 : 0);
    return response(Math.min(reversed, length - reversed) / length) / length;
  });
}

/** Enough to reach the image's corners, which an offset detector needs and any other gains by. */
function tailBins(geometry: Geometry): number {
  const { bins } = geometry.detector;
  const [center, source] = [centerBin(geometry), sourceMm(geometry)];
  let reachMm = geometry.image.size * geometry.image.spacing * Math.SQRT1_2;
  if (source > 0) {
    const angle = Math.asin(reachMm / source);
    reachMm = source * (isArc(geometry) ? Math.min(angle, Math.PI / 4) : Math.tan(angle));
  }
  const missing = reachMm / Math.abs(pitchAtAxisMm(geometry)) - Math.min(center, bins - 1 - center);
  return 2 + Math.ceil(Math.min(bins, Math.max(0, missing)));
}
