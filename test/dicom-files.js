import { encodeElements, encodeFile } from "../src/formats/dicom/encode.ts";

const CT = "1.2.840.10008.5.1.4.1.1.2";

/** A slice as a scanner might write it: 12 bits, unsigned, with padding, a private element and a Japanese name. */
export function scannerFile(changes = {}, explicit = true) {
  const uid = `1.2.3.${changes.InstanceNumber ?? 1}`;
  const elements = encodeElements(
    {
      SOPClassUID: CT,
      SOPInstanceUID: uid,
      Modality: "CT",
      ImageType: "ORIGINAL\\PRIMARY\\AXIAL",
      PatientName: Uint8Array.of(0x1b, 0x24, 0x42, 0x3b, 0x33, 0x45, 0x44, 0x1b, 0x28, 0x42),
      PatientID: "secret-id",
      StudyInstanceUID: "1.2.3",
      SeriesInstanceUID: "1.2.3.0",
      SeriesNumber: "2",
      ImagePositionPatient: "0\\0\\0",
      ImageOrientationPatient: "1\\0\\0\\0\\1\\0",
      PixelSpacing: "1\\1",
      SamplesPerPixel: 1,
      Rows: 2,
      Columns: 2,
      BitsAllocated: 16,
      BitsStored: 12,
      HighBit: 11,
      PixelRepresentation: 0,
      LargestImagePixelValue: 1100,
      PixelPaddingValue: 0,
      RescaleIntercept: "-1024",
      RescaleSlope: "1",
      ContributingEquipmentSequence: [{ Manufacturer: "earlier" }],
      PixelData: Uint16Array.of(0, 0x8000 + 1024, 1100, 24),
      ...changes,
    },
    explicit,
  );
  elements.set(0x00090010, Uint8Array.of(9, 0, 0x10, 0, ...(explicit ? [0x4c, 0x4f, 2, 0] : [2, 0, 0, 0]), 0xfe, 0xff));
  return Buffer.from(encodeFile(elements, explicit, CT, uid));
}

/** The same with its pixels as one fragment in another transfer syntax, named by what follows 1.2.840.10008.1.2. */
export function compressedFile(suffix, fragment, changes) {
  const plain = scannerFile({ ...changes, PixelData: new Uint8Array() });
  const uid = Buffer.from(`1.2.840.10008.1.2.${suffix}`.padEnd(suffix.length % 2 ? 19 + suffix.length : 0, "\0"));
  const at = plain.indexOf("1.2.840.10008.1.2.1\0");
  const even = Buffer.concat([fragment, Buffer.alloc(fragment.length % 2)]);
  const words = (...values) => Buffer.from(Uint16Array.from(values).buffer);
  const item = (bytes) => [words(0xfffe, 0xe000, bytes.length, bytes.length >>> 16), bytes];
  const pixels = [
    words(0x7fe0, 0x10, 0x424f, 0, 0xffff, 0xffff),
    ...item(Buffer.alloc(0)),
    ...item(even),
    words(0xfffe, 0xe0dd, 0, 0),
  ];
  return Buffer.concat([plain.subarray(0, at - 2), words(uid.length), uid, plain.subarray(at + 20, -12), ...pixels]);
}

/** The words 0x0102, 0x0102, 0x0103 and 0x0104, as a run of high bytes and a literal of low ones. */
export const RLE_FRAGMENT = Buffer.concat([
  Buffer.from(new Uint32Array(16).fill(2, 0, 1).fill(64, 1, 2).fill(66, 2, 3).buffer),
  Buffer.of(253, 1, 3, 2, 2, 3, 4),
]);
