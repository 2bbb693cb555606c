import { bytesOf, narrowed } from "../formats/raw-layout.ts";
import { InputError } from "../volume/errors.ts";
import type { Mask } from "../volume/image.ts";
import { indicesOf } from "../volume/masks.ts";
import type { Placement, Vector } from "../volume/volume.ts";
import { rmsDifference } from "./metrics.ts";

/** Of each scan in a report, and in a page that is saved: 40 and 160 slices of 512 x 512. */
export const REPORT_VOXELS = 40 * 2 ** 18;
export const SAVED_VOXELS = 160 * 2 ** 18;
/** What a browser can hold in one piece. */
const MAX_BYTES = 2e9;

type Plane = Int16Array | Float32Array;

export interface ComparedSlice {
  /** In the whole scan, from 1. */
  number: number;
  /** Of one scan, or of both. Where they are the same, they are one array. */
  planes: Plane[];
  /** RMS. */
  change: number;
  metalPixels: number[];
}

/** What the page shows. It holds voxels, their size and their directions, and nothing else of the patient. */
export interface Comparison {
  names: string[];
  facts: Record<string, string>;
  columns: number;
  rows: number;
  /** From one column, row and slice to the next. */
  steps: Vector[];
  totalSlices: number;
  slices: ComparedSlice[];
}

/** Takes a scan's slices in order. Past `mostVoxels` it keeps those that changed most, and among equals the middle ones. */
export class ComparisonBuilder {
  private readonly kept: ComparedSlice[] = [];
  private count = 0;

  constructor(
    private readonly placement: Placement,
    private readonly mostVoxels = Infinity,
  ) {}

  add(before: Float32Array, after?: Float32Array, metal?: Mask): void {
    const change = after && after !== before ? rmsDifference(before, after) : 0;
    const first = narrowed(before);
    const planes = after ? [first, change > 0 ? narrowed(after) : first] : [first];
    this.kept.push({ number: ++this.count, planes, change, metalPixels: metal ? indicesOf(metal) : [] });
    if (this.kept.length === 1 || this.kept.length * before.length <= this.mostVoxels) return;
    const offMiddle = ({ number }: ComparedSlice) => Math.abs(number - (this.placement.positions.length + 1) / 2);
    const [least] = this.kept.toSorted((a, b) => a.change - b.change || offMiddle(b) - offMiddle(a));
    this.kept.splice(this.kept.indexOf(least), 1);
  }

  finish(names: string[], facts: Comparison["facts"]): Comparison {
    const { columns, rows, columnStep, rowStep, sliceStep } = this.placement;
    const steps = [columnStep, rowStep, sliceStep];
    return { names, facts, columns, rows, steps, totalSlices: this.count, slices: this.kept };
  }
}

/** The length of a JSON header, the header, and then each plane, all on multiples of four bytes. */
export function encodeComparison(comparison: Comparison): Uint8Array<ArrayBuffer>[] {
  const planes = comparison.slices.flatMap(({ planes }) => [...new Set(planes)]);
  const places = new Map(planes.map((plane, i) => [plane, i]));
  const slices = comparison.slices.map((slice) => ({
    ...slice,
    planes: slice.planes.map((plane) => places.get(plane)),
  }));
  const widths = planes.map((plane) => plane.BYTES_PER_ELEMENT);
  const header = new TextEncoder().encode(JSON.stringify({ ...comparison, slices, widths }));
  const parts = [Uint32Array.of(header.length), header, ...planes].flatMap((part) => [
    bytesOf(part),
    new Uint8Array(-part.byteLength & 3),
  ]);
  if (parts.reduce((sum, { length }) => sum + length, 0) > MAX_BYTES) {
    throw new InputError(
      "the scans take more than the 2 GB that a page can hold; save a page of the most-changed slices with -o",
    );
  }
  return parts;
}

export function decodeComparison(buffer: ArrayBuffer): Comparison {
  const [length] = new Uint32Array(buffer, 0, 1);
  const { widths, ...header } = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  let end = 4 + length;
  const planes = widths.map((width: number) => {
    const plane = new (width === 2 ? Int16Array : Float32Array)(buffer, end + (-end & 3), header.columns * header.rows);
    end = plane.byteOffset + plane.byteLength;
    return plane;
  });
  const slices = header.slices.map((slice: { planes: number[] }) => ({
    ...slice,
    planes: slice.planes.map((i) => planes[i]),
  }));
  return { ...header, slices };
}
