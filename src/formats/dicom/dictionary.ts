/** The attributes that we read or write, by their keywords in PS3.6: (tag, value representation). */
export const ATTRIBUTES = {
  FileMetaInformationGroupLength: [0x00020000, "UL"],
  FileMetaInformationVersion: [0x00020001, "OB"],
  MediaStorageSOPClassUID: [0x00020002, "UI"],
  MediaStorageSOPInstanceUID: [0x00020003, "UI"],
  TransferSyntaxUID: [0x00020010, "UI"],
  ImplementationClassUID: [0x00020012, "UI"],
  ImageType: [0x00080008, "CS"],
  InstanceCreationDate: [0x00080012, "DA"],
  InstanceCreationTime: [0x00080013, "TM"],
  InstanceCreatorUID: [0x00080014, "UI"],
  SOPClassUID: [0x00080016, "UI"],
  SOPInstanceUID: [0x00080018, "UI"],
  StudyDate: [0x00080020, "DA"],
  StudyTime: [0x00080030, "TM"],
  AccessionNumber: [0x00080050, "SH"],
  Modality: [0x00080060, "CS"],
  Manufacturer: [0x00080070, "LO"],
  ReferringPhysicianName: [0x00080090, "PN"],
  CodeValue: [0x00080100, "SH"],
  CodingSchemeDesignator: [0x00080102, "SH"],
  CodeMeaning: [0x00080104, "LO"],
  SeriesDescription: [0x0008103e, "LO"],
  ReferencedSOPClassUID: [0x00081150, "UI"],
  ReferencedSOPInstanceUID: [0x00081155, "UI"],
  DerivationDescription: [0x00082111, "ST"],
  SourceImageSequence: [0x00082112, "SQ"],
  PatientName: [0x00100010, "PN"],
  PatientID: [0x00100020, "LO"],
  PatientBirthDate: [0x00100030, "DA"],
  PatientSex: [0x00100040, "CS"],
  SliceThickness: [0x00180050, "DS"],
  KVP: [0x00180060, "DS"],
  PatientPosition: [0x00185100, "CS"],
  ContributingEquipmentSequence: [0x0018a001, "SQ"],
  StudyInstanceUID: [0x0020000d, "UI"],
  SeriesInstanceUID: [0x0020000e, "UI"],
  StudyID: [0x00200010, "SH"],
  SeriesNumber: [0x00200011, "IS"],
  AcquisitionNumber: [0x00200012, "IS"],
  InstanceNumber: [0x00200013, "IS"],
  ImagePositionPatient: [0x00200032, "DS"],
  ImageOrientationPatient: [0x00200037, "DS"],
  FrameOfReferenceUID: [0x00200052, "UI"],
  Laterality: [0x00200060, "CS"],
  PositionReferenceIndicator: [0x00201040, "LO"],
  SamplesPerPixel: [0x00280002, "US"],
  PhotometricInterpretation: [0x00280004, "CS"],
  NumberOfFrames: [0x00280008, "IS"],
  Rows: [0x00280010, "US"],
  Columns: [0x00280011, "US"],
  PixelSpacing: [0x00280030, "DS"],
  BitsAllocated: [0x00280100, "US"],
  BitsStored: [0x00280101, "US"],
  HighBit: [0x00280102, "US"],
  PixelRepresentation: [0x00280103, "US"],
  SmallestImagePixelValue: [0x00280106, "US"],
  LargestImagePixelValue: [0x00280107, "US"],
  SmallestPixelValueInSeries: [0x00280108, "US"],
  LargestPixelValueInSeries: [0x00280109, "US"],
  PixelPaddingValue: [0x00280120, "US"],
  PixelPaddingRangeLimit: [0x00280121, "US"],
  RescaleIntercept: [0x00281052, "DS"],
  RescaleSlope: [0x00281053, "DS"],
  PurposeOfReferenceCodeSequence: [0x0040a170, "SQ"],
  IconImageSequence: [0x00880200, "SQ"],
  MACParametersSequence: [0x4ffe0001, "SQ"],
  PixelData: [0x7fe00010, "OW"],
  DigitalSignaturesSequence: [0xfffafffa, "SQ"],
} as const;

export type Keyword = keyof typeof ATTRIBUTES;

export const IMPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2";
export const EXPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2.1";
export const CT_IMAGE_STORAGE = "1.2.840.10008.5.1.4.1.1.2";

/** Value representations whose explicit header has a 32-bit length. */
export const LONG_VRS = ["OB", "OD", "OF", "OL", "OW", "SQ", "UC", "UN", "UR", "UT"];

/** How dicom-parser names an attribute. */
export function keyOf(keyword: Keyword): string {
  return `x${ATTRIBUTES[keyword][0].toString(16).padStart(8, "0")}`;
}
