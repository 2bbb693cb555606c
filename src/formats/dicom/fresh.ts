import { extremes } from "../../volume/vectors.ts";
import { length, type Placement, unit, type Vector } from "../../volume/volume.ts";
import { US_AS_EQUIPMENT } from "./derived.ts";
import { CT_IMAGE_STORAGE, type Keyword } from "./dictionary.ts";
import { type Attributes, decimals, encodeElements, encodeFile, newUid } from "./encode.ts";

// biome-ignore format: a list
const UNKNOWN: Keyword[] = [
  "StudyDate", "StudyTime", "AccessionNumber", "Manufacturer", "ReferringPhysicianName", "PatientName", "PatientID",
  "PatientBirthDate", "PatientSex", "KVP", "PatientPosition", "StudyID", "AcquisitionNumber", "Laterality",
  "PositionReferenceIndicator",
];

/** Fractions that span less than this are not HU, and would not survive rounding. */
const FINE_RANGE = 100;

/** What the CT Image IOD requires of a volume that never was DICOM. */
export function newStudy({ columns, rows, columnStep, rowStep, sliceStep }: Placement): Attributes {
  return {
    ...Object.fromEntries(UNKNOWN.map((keyword) => [keyword, ""])),
    SOPClassUID: CT_IMAGE_STORAGE,
    Modality: "CT",
    ImageType: "DERIVED\\SECONDARY\\AXIAL",
    StudyInstanceUID: newUid(),
    FrameOfReferenceUID: newUid(),
    SeriesNumber: "1",
    ContributingEquipmentSequence: [US_AS_EQUIPMENT],
    ImageOrientationPatient: decimals([...unit(columnStep), ...unit(rowStep)]),
    PixelSpacing: decimals([length(rowStep), length(columnStep)]),
    SliceThickness: decimals([length(sliceStep)]),
    SamplesPerPixel: 1,
    PhotometricInterpretation: "MONOCHROME2",
    Rows: rows,
    Columns: columns,
    BitsAllocated: 16,
    BitsStored: 16,
    HighBit: 15,
    PixelRepresentation: 1,
  };
}

/** The file of one slice of such a volume. `shared` is its study and its series. */
export function freshSlice(shared: Attributes, position: Vector, values: Float32Array, number: number): Uint8Array {
  const [low, high] = extremes(values);
  const isFine = high - low < FINE_RANGE && !values.every(Number.isInteger);
  // Unclipped metal can pass 32767 HU. The intercept moves first, as a slope costs precision everywhere.
  const slope = isFine
    ? Number(((high - low) / 60000 || 1).toPrecision(3))
    : Math.max(1, Math.ceil((high - low) / 65532));
  const middle = (low + high) / 2;
  const intercept = isFine ? Number(middle.toPrecision(8)) : low >= -32768 && high <= 32767 ? 0 : Math.round(middle);
  const stored = new Int16Array(values.length);
  for (let i = 0; i < values.length; i++) stored[i] = Math.round((values[i] - intercept) / slope);

  const uid = newUid();
  const own = {
    SOPInstanceUID: uid,
    InstanceNumber: `${number}`,
    ImagePositionPatient: decimals(position),
    RescaleSlope: decimals([slope]),
    RescaleIntercept: decimals([intercept]),
    PixelData: stored,
  };
  return encodeFile(encodeElements({ ...shared, ...own }, true), true, CT_IMAGE_STORAGE, uid);
}
