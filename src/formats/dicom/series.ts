import { InputError } from "../../volume/errors.ts";
import { checkVolumeSize } from "../../volume/limits.ts";
import { cross, dot, length, moved, type Placement, scaled, unit, type Vector } from "../../volume/volume.ts";
import { parseAction } from "../description.ts";
import { frameFormat } from "./frame.ts";
import type { Instance } from "./instance.ts";

const SAME_PLACE_MM = 1e-3;

interface Plane {
  columns: number;
  rows: number;
  columnStep: Vector;
  rowStep: Vector;
  position?: Vector;
  thicknessMm: number;
  hasSpacing: boolean;
}

/** What is kept of each image file while a folder is sorted. */
export interface Summary {
  name: string;
  uid: string;
  seriesUid: string;
  seriesNumber: string;
  instanceNumber: number;
  patient: string;
  modality: string;
  syntax: string;
  /** What destreak did, if it wrote the file. */
  action?: string;
  /** A cross-section by CT: no scout, and no screenshot of a dose report. */
  isCtSlice: boolean;
  /** One for each frame, or why they cannot be read, which matters only if this series is chosen. */
  planes: Plane[] | InputError;
}

/** Undefined for what is no image, such as a DICOMDIR or a report. */
export function summarise(name: string, instance: Instance): Summary | undefined {
  if (!instance.has("PixelData")) {
    if (instance.claimsToBeCt) throw new InputError("is cut short: it has no pixels");
    return undefined;
  }
  // These reach messages, so they are held to the characters that they may have.
  const digits = (text: string) => text.replace(/[^\d.-]/g, "");
  const modality = instance.text("Modality").replace(/\W/g, "");
  const isImage = instance.claimsToBeCt || (modality === "CT" && instance.has("ImagePositionPatient"));
  let planes: Summary["planes"];
  try {
    planes = Array.from({ length: frameFormat(instance).count }, (_, frame) => planeOf(instance, frame));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    planes = error;
  }
  return {
    name,
    uid: instance.text("SOPInstanceUID"),
    seriesUid: digits(instance.text("SeriesInstanceUID")),
    seriesNumber: digits(instance.text("SeriesNumber")),
    instanceNumber: Number(instance.text("InstanceNumber")) || 0,
    patient: instance.text("PatientID") || instance.text("StudyInstanceUID"),
    modality,
    syntax: digits(instance.syntax),
    action: parseAction(instance.text("DerivationDescription")),
    isCtSlice: isImage && !instance.text("ImageType").includes("LOCALIZER"),
    planes,
  };
}

function planeOf(instance: Instance, frame: number): Plane {
  const values = instance.valuesOfFrame(frame);
  const [a, b, c, d, e, f] = values.numbers("ImageOrientationPatient", [1, 0, 0, 0, 1, 0]);
  const [rowSpacingMm, columnSpacingMm] = values.numbers("PixelSpacing", [1, 1]);
  const [x, y, z] = values.numbers("ImagePositionPatient", [0, 0, 0]);
  const [columnStep, rowStep] = [scaled([a, b, c], columnSpacingMm), scaled([d, e, f], rowSpacingMm)];
  if (length(cross(columnStep, rowStep)) === 0) throw new InputError("its pixels have no size");
  const stacked =
    values.has("ImagePositionPatient") && (frame === 0 || instance.has("PerFrameFunctionalGroupsSequence"));
  return {
    columns: instance.unsigned("Columns"),
    rows: instance.unsigned("Rows"),
    columnStep,
    rowStep,
    position: stacked ? [x, y, z] : undefined,
    thicknessMm: Math.abs(values.number("SpacingBetweenSlices", 0) || values.number("SliceThickness", 0)) || 1,
    hasSpacing: values.has("PixelSpacing"),
  };
}

/** Images by series. Copies of one instance count once. */
export function bySeries(images: Summary[]): Summary[][] {
  const series = new Map<string, Map<string, Summary>>();
  for (const image of images) {
    // Some anonymisers give every slice the same UID.
    const key = `${image.uid} ${(Array.isArray(image.planes) && image.planes[0].position) || image.instanceNumber}`;
    series.set(image.seriesUid, (series.get(image.seriesUid) ?? new Map()).set(key, image));
  }
  return [...series.values()].map((members) => [...members.values()]);
}

export interface SeriesChoice {
  /** The SeriesNumber or SeriesInstanceUID to read, where there are several. */
  series?: string;
  /** Whether other images will do, if they are asked for or there is no CT. */
  anyImage?: boolean;
}

export function chooseSeries(images: Summary[], { series: wanted, anyImage }: SeriesChoice): Summary[] {
  const isWanted = ({ seriesNumber, seriesUid }: Summary) =>
    wanted === undefined || wanted === seriesNumber || wanted === seriesUid;
  const ct = images.filter(({ isCtSlice }) => isCtSlice);
  const all = bySeries(anyImage && !ct.some(isWanted) ? images : ct);
  if (all.length === 0) {
    const kinds = new Set(
      images.map(({ modality }) => (modality === "CT" ? "scouts or screenshots" : `modality ${modality || "unknown"}`)),
    );
    throw new InputError(images.length > 0 ? `holds no CT slices (${[...kinds].join(", ")})` : "holds no DICOM images");
  }
  const matching = all.filter(([first]) => isWanted(first));
  if (matching.length === 1) return matching[0];
  const areNumbered = new Set(all.map(([first]) => first.seriesNumber).filter(Boolean)).size === all.length;
  const choices = all.map(
    ([first, ...rest]) =>
      `${areNumbered ? first.seriesNumber : first.seriesUid} (${first.modality}, ${rest.length + 1} files)`,
  );
  const kind = all.every(([first]) => first.isCtSlice) ? "CT series" : "series";
  throw new InputError(`holds ${all.length} ${kind}; choose one with --series: ${choices.join(", ")}`);
}

/** Puts a series' frames in order along the normal of their plane. */
export function layOut(members: Summary[]): {
  placement: Placement;
  frames: { name: string; frame: number }[];
  isBare: boolean;
} {
  const planes = members
    .toSorted((a, b) => a.instanceNumber - b.instanceNumber)
    .flatMap(({ name, planes }) => {
      if (!Array.isArray(planes)) throw new InputError(`${name}: ${planes.message}`);
      return planes.map((plane, frame) => ({ ...plane, name, frame }));
    });
  const [first] = planes;
  const { columns, rows, columnStep, rowStep } = first;
  checkVolumeSize(columns, rows, planes.length);
  const normal = unit(cross(columnStep, rowStep));
  const unplaced = planes.find(({ position }) => !position);
  if (unplaced && planes.some(({ position, name }) => position && name !== unplaced.name)) {
    throw new InputError(`${unplaced.name}: has no ImagePositionPatient, as other slices do`);
  }
  // Images that say nothing of their place are stacked by their numbers.
  const placed = planes
    .map((plane, i) => ({
      ...plane,
      position: plane.position ?? moved(first.position ?? [0, 0, 0], normal, i * first.thicknessMm),
    }))
    .sort((a, b) => dot(a.position, normal) - dot(b.position, normal));

  for (const [i, plane] of placed.entries()) {
    const skewMm = length(moved(plane.columnStep, columnStep, -1)) + length(moved(plane.rowStep, rowStep, -1));
    if (plane.columns !== columns || plane.rows !== rows || skewMm > SAME_PLACE_MM) {
      throw new InputError(`${plane.name} differs from ${first.name} in size, spacing or orientation`);
    }
    if (i > 0 && dot(moved(plane.position, placed[i - 1].position, -1), normal) < SAME_PLACE_MM) {
      throw new InputError(`${plane.name} and ${placed[i - 1].name} lie at the same place; give one phase at a time`);
    }
  }
  // One file whose frames run the other way is in order too.
  if (members.length === 1 && placed.every(({ frame }, i) => frame === placed.length - 1 - i)) placed.reverse();
  const positions = placed.map(({ position }) => position);
  const extent = moved(positions[positions.length - 1], positions[0], -1);
  const sliceStep =
    positions.length > 1 ? scaled(extent, 1 / (positions.length - 1)) : scaled(normal, first.thicknessMm);
  return {
    placement: { columns, rows, columnStep, rowStep, sliceStep, positions },
    frames: placed,
    isBare: !first.hasSpacing,
  };
}
