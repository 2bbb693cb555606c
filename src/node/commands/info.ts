import type { Scan } from "../../formats/scan.ts";
import { findMetal, mayHoldMetal } from "../../metal/segmentation.ts";
import { degrees } from "../../tomography/geometry.ts";
import { cross, dot, length, moved, unit, type Vector } from "../../volume/volume.ts";
import { type InputOptions, withScan } from "../io/read-scan.ts";
import type { JobOptions } from "../pool.ts";

export interface InfoOptions extends JobOptions, InputOptions {
  input: string;
}

/** What a scan is. It holds nothing about the patient. */
export interface Info {
  format: Scan["format"];
  modality?: string;
  transferSyntaxes?: string[];
  columns: number;
  rows: number;
  slices: number;
  /** Between columns, between rows and, on average, between slices. */
  spacingMm: number[];
  /** The least and the most between the planes of neighbouring slices. */
  sliceGapsMm: [number, number];
  /** Between the slices' normal and the way that they are stacked. */
  tiltDegrees: number;
  /** Of the first voxel, and of columns, rows and slices; towards the left, the back and the head. */
  originMm: Vector;
  directions: Vector[];
  min: number;
  max: number;
  mean: number;
  /** By brightness alone, from 0. Not given for other modalities than CT. */
  slicesWithMetal?: number[];
}

export function info(options: InfoOptions): Promise<Info> {
  return withScan(options.input, { ...options, anyImage: true }, async ({ format, dicom, placement, read }) => {
    const { columns, rows, columnStep, rowStep, sliceStep, positions } = placement;
    let [min, max, sum] = [Infinity, -Infinity, 0];
    const withMetal: number[] = [];
    for (const index of positions.keys()) {
      const { values } = await read(index);
      for (let i = 0; i < values.length; i++) {
        [min, max, sum] = [Math.min(min, values[i]), Math.max(max, values[i]), sum + values[i]];
      }
      if (mayHoldMetal(values) && findMetal({ columns, rows, values })) withMetal.push(index);
      options.onProgress?.({ done: index + 1, total: positions.length });
    }
    const steps = [columnStep, rowStep, sliceStep];
    const normal = unit(cross(columnStep, rowStep));
    const moves = positions.length > 1 ? positions.slice(1).map((at, i) => moved(at, positions[i], -1)) : [sliceStep];
    const gaps = moves.map((move) => Math.abs(dot(move, normal)));
    return {
      format,
      modality: dicom?.modality,
      transferSyntaxes: dicom?.transferSyntaxes,
      columns,
      rows,
      slices: positions.length,
      spacingMm: steps.map(length),
      sliceGapsMm: [Math.min(...gaps), Math.max(...gaps)],
      tiltDegrees: degrees(Math.asin(Math.min(1, length(cross(normal, unit(sliceStep)))))),
      originMm: positions[0],
      directions: steps.map(unit),
      min,
      max,
      mean: sum / (columns * rows * positions.length),
      slicesWithMetal: (dicom?.modality ?? "CT") === "CT" ? withMetal : undefined,
    };
  });
}
