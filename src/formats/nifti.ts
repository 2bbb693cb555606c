import { isNIFTI, NIFTI1, readHeader } from "nifti-reader-js";
import { InputError } from "../volume/errors.ts";
import { length, type Placement, type Vector } from "../volume/volume.ts";
import { parseAction } from "./description.ts";
import { numberType } from "./numbers.ts";
import { evenPlacement, type RawLayout, type StoredType } from "./raw-layout.ts";

/** By version. Four bytes follow, which announce extensions. */
const HEADER_BYTES = { 1: 348, 2: 540 };
const MM_PER_UNIT: Record<number, number> = { [NIFTI1.UNITS_METER]: 1000, [NIFTI1.UNITS_MICRON]: 0.001 };
// biome-ignore format: a table
const VOXEL_TYPES: Record<number, [kind: string, bytes: number]> = {
  2: ["u", 1], 4: ["i", 2], 8: ["i", 4], 16: ["f", 4], 64: ["f", 8],
  256: ["i", 1], 512: ["u", 2], 768: ["u", 4], 1024: ["i", 8], 1280: ["u", 8],
};

/** From the file's first bytes, inflated. */
export function readNiftiHeader(bytes: Uint8Array): RawLayout & { start: number } {
  const headerBytes = HEADER_BYTES[String.fromCharCode(...bytes.subarray(4, 7)) === "n+2" ? 2 : 1];
  // Extensions are of no use here, so the parser gets the header alone, followed by zeros.
  const alone = new Uint8Array(HEADER_BYTES[2] + 4);
  alone.set(bytes.subarray(0, headerBytes));
  const statedBytes = [true, false].map((littleEndian) => new DataView(alone.buffer).getInt32(0, littleEndian));
  if (!isNIFTI(alone.buffer) || !statedBytes.includes(headerBytes)) throw new InputError("is not a NIfTI file");
  const header = readHeader(alone.buffer);
  const stored = VOXEL_TYPES[header.datatypeCode];
  if (!stored) throw new InputError(`has voxels of NIfTI type ${header.datatypeCode}, which cannot hold CT values`);

  const mm = MM_PER_UNIT[header.xyzt_units & NIFTI1.SPATIAL_UNITS_MASK] ?? 1;
  const [x, y, z] = header.affine;
  // NIfTI's first two axes point to the right and the front, against DICOM's.
  const [origin, ...steps] = [3, 0, 1, 2].map((i): Vector => [-x[i] * mm, -y[i] * mm, z[i] * mm]);
  return {
    placement: evenPlacement(header.dims.slice(1, 1 + header.dims[0]), steps, origin),
    type: numberType(...stored, header.littleEndian),
    start: Math.max(headerBytes + 4, Math.floor(header.vox_offset) || 0),
    encoding: "raw",
    isUnplaced: header.qform_code < 1 && header.sform_code < 1,
    action: parseAction(header.description),
    rescale: header.scl_slope ? [header.scl_slope, header.scl_inter || 0] : undefined,
  };
}

/** NIfTI-1. Only its sform can hold a gantry's tilt. */
export function niftiHeader(
  { columns, rows, columnStep, rowStep, sliceStep, positions }: Placement,
  type: StoredType,
  description: string,
): Uint8Array {
  const steps = [columnStep, rowStep, sliceStep];
  const bytes = new Uint8Array(HEADER_BYTES[1] + 4);
  const header = Object.assign(new NIFTI1(), {
    littleEndian: true,
    magic: "n+1",
    dims: [3, columns, rows, positions.length, 1, 1, 1, 1],
    pixDims: [1, ...steps.map(length), 1, 1, 1, 1],
    datatypeCode: type === "int16" ? NIFTI1.TYPE_INT16 : NIFTI1.TYPE_FLOAT32,
    numBitsPerVoxel: type === "int16" ? 16 : 32,
    vox_offset: bytes.length,
    xyzt_units: NIFTI1.UNITS_MM,
    description: description.slice(0, 79),
    sform_code: NIFTI1.XFORM_SCANNER_ANAT,
    affine: [-1, -1, 1].map((sign, axis) => [...steps, positions[0]].map((vector) => sign * vector[axis])),
  });
  bytes.set(new Uint8Array(header.toArrayBuffer()));
  return bytes;
}
