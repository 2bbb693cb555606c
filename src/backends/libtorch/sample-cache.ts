import { elementCount, type Shape } from "../../nn/tensor.ts";
import type { CropPlan, PlanarSample } from "../../training/recipe.ts";
import type { Libtorch } from "./binding.ts";
import type { Handle } from "./dispatcher.ts";

export type SampleMetadata = Omit<PlanarSample, "planes">;

/** A sample whose planes are one float16 vector on the device. */
export interface DeviceSample {
  metadata: SampleMetadata;
  planes: Handle;
  length: number;
}

export interface CachedSample extends Omit<DeviceSample, "planes"> {
  /** The index of its first value in the cache. */
  offset: number;
}

export function uploadSample(torch: Libtorch, { planes, ...metadata }: PlanarSample): DeviceSample {
  const planeLength = metadata.rows * metadata.columns;
  const values = new Float32Array(planes.length * planeLength);
  for (const [i, plane] of planes.entries()) values.set(plane, i * planeLength);
  return { metadata, planes: torch.upload(values, [values.length], "float16"), length: values.length };
}

/** One channel of a crop as a strided view of the cache: its first index, its row stride and its column stride. */
export const CROP_VIEW_LENGTH = 3;

export function getCropViews({ metadata, offset }: CachedSample, { planeIndices, window }: CropPlan[string]): number[] {
  const { rows, columns } = metadata;
  const { top, left, side, flipRows, flipColumns, transpose } = window;
  if (Math.min(top, left) < 0 || top + side > rows || left + side > columns) {
    throw new Error(`a crop of side ${side} at (${top}, ${left}) exceeds a sample of ${rows} x ${columns} pixels`);
  }
  const [rowStride, columnStride] = transpose ? [1, columns] : [columns, 1];
  const start = top * columns + left + (side - 1) * (Number(flipRows) * rowStride + Number(flipColumns) * columnStride);
  return planeIndices.flatMap((index) => [
    offset + index * rows * columns + start,
    flipRows ? -rowStride : rowStride,
    flipColumns ? -columnStride : columnStride,
  ]);
}

/** A ring buffer on the device that contains the newest samples, which may differ in size. */
export class SampleCache {
  /** Oldest first. */
  readonly samples: CachedSample[] = [];
  private readonly values: Handle;
  /** 0, 1, 2 and so on, by length. */
  private readonly ranges = new Map<number, Handle>();
  private writeOffset = 0;

  /** `capacity` counts values, of 2 bytes each. */
  constructor(
    private readonly torch: Libtorch,
    private readonly capacity: number,
    private readonly maxSampleCount: number,
  ) {
    this.values = torch.allocate([capacity], "float16");
  }

  /** Queues a copy of `planes`, which must stay allocated until the stream has run it. */
  insert({ metadata, planes, length }: DeviceSample): void {
    const { torch, samples } = this;
    const evictOldestIn = (start: number, end: number) => {
      while (samples.length > 0 && samples[0].offset >= start && samples[0].offset < end) samples.shift();
    };
    if (this.writeOffset + length > this.capacity) {
      evictOldestIn(this.writeOffset, this.capacity);
      this.writeOffset = 0;
    }
    const offset = this.writeOffset;
    evictOldestIn(offset, offset + length);
    if (samples.length === this.maxSampleCount) samples.shift();
    torch.runScoped(() => torch.copy(torch.call("narrow", this.values, 0, offset, length), planes));
    samples.push({ metadata, offset, length });
    this.writeOffset += length;
  }

  /** A float16 batch of square crops. `views` is a float64 vector of `getCropViews` for each crop in turn. */
  gatherCrops(views: Handle, shape: Shape): Handle {
    const { torch } = this;
    const range = this.getRange(shape[2]);
    return torch.runScoped(() => {
      const table = torch.call("reshape", views, [elementCount(shape.slice(0, 2)), CROP_VIEW_LENGTH, 1]);
      const [start, rowStride, columnStride] = [0, 1, 2].map((index) => torch.call("narrow", table, 1, index, 1));
      const rowOffsets = torch.add(start, torch.call("mul.Tensor", rowStride, range));
      const columnOffsets = torch.call("mul.Tensor", columnStride, range);
      const indices = torch.add(torch.call("permute", rowOffsets, [0, 2, 1]), columnOffsets);
      return torch.call("reshape", torch.call("take", this.values, torch.convert(indices, "int64")), shape);
    });
  }

  release(): void {
    for (const handle of [this.values, ...this.ranges.values()]) this.torch.free(handle);
  }

  private getRange(length: number): Handle {
    const { torch, ranges } = this;
    const range = ranges.get(length) ?? torch.runUnscoped(() => torch.upload(Float64Array.from(Array(length).keys())));
    ranges.set(length, range);
    return range;
  }
}
