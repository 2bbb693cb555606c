import { InputError } from "../../volume/errors.ts";
import { mayBeLossy } from "./codecs.ts";
import { copyElements } from "./copy.ts";
import { ATTRIBUTES, CT_IMAGE_STORAGE, type Keyword, keyOf, SYNTAX } from "./dictionary.ts";
import { type Attributes, decimals, type Elements, encodeElements, encodeFile, newUid } from "./encode.ts";
import type { Frame } from "./frame.ts";
import type { Instance } from "./instance.ts";

const SERIES_NUMBER_OFFSET = 1000;
const DELIMITER_BYTES = 8;

/** What new, uncompressed pixels or a new maker would make untrue. */
// biome-ignore format: a list
const OUTDATED: Keyword[] = [
  "InstanceCreatorUID", "SmallestImagePixelValue", "LargestImagePixelValue", "SmallestPixelValueInSeries",
  "LargestPixelValueInSeries", "IconImageSequence", "ExtendedOffsetTable", "ExtendedOffsetTableLengths",
  "MACParametersSequence", "DigitalSignaturesSequence",
];

/** What only a file of several frames has. */
// biome-ignore format: a list
const MULTI_FRAME: Keyword[] = [
  "NumberOfFrames", "FrameIncrementPointer", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence",
  "DimensionOrganizationSequence", "DimensionIndexSequence",
];

export const US_AS_EQUIPMENT: Attributes = {
  Manufacturer: "destreak",
  PurposeOfReferenceCodeSequence: [
    { CodeValue: "109102", CodingSchemeDesignator: "DCM", CodeMeaning: "Processing Equipment" },
  ],
};

/** What all slices of a new series share. */
export function newSeries(description: string): Attributes {
  const localNow = new Date(Date.now() - 60000 * new Date().getTimezoneOffset());
  const [date, time] = localNow.toISOString().slice(0, 19).replace(/[-:]/g, "").split("T");
  return {
    SeriesInstanceUID: newUid(),
    SeriesDescription: description.slice(0, 64),
    DerivationDescription: description,
    InstanceCreationDate: date,
    InstanceCreationTime: time,
  };
}

/** The file of a slice with new values. It joins its source's study, and keeps the source's other elements. */
export function derivedSlice(series: Attributes, source: Frame, values: Float32Array, number: number): Uint8Array {
  const { instance } = source;
  const kept = copyElements(instance);
  const isOneOfMany = instance.has("PerFrameFunctionalGroupsSequence") || instance.number("NumberOfFrames", 1) > 1;
  for (const keyword of [...OUTDATED, ...(isOneOfMany ? MULTI_FRAME : [])]) kept.delete(ATTRIBUTES[keyword][0]);
  const sourceClass = instance.text("SOPClassUID") || CT_IMAGE_STORAGE;
  const [classUid, uid] = [isOneOfMany ? CT_IMAGE_STORAGE : sourceClass, newUid()];
  const [, , flavour = "AXIAL", ...more] = instance.text("ImageType").split("\\");
  const reference = { ReferencedSOPClassUID: sourceClass, ReferencedSOPInstanceUID: instance.text("SOPInstanceUID") };

  const changed: Attributes = {
    ...series,
    SOPClassUID: classUid,
    SOPInstanceUID: uid,
    ImageType: ["DERIVED", "SECONDARY", flavour, ...more].join("\\"),
    SeriesNumber: `${Math.floor((Number(instance.text("SeriesNumber")) || 0) + SERIES_NUMBER_OFFSET) % 2 ** 31}`,
    SourceImageSequence: [isOneOfMany ? { ...reference, ReferencedFrameNumber: `${source.index + 1}` } : reference],
    ContributingEquipmentSequence: [earlierEquipment(instance, kept), US_AS_EQUIPMENT],
    // The transfer syntax will no longer say so.
    ...(mayBeLossy(instance.syntax) && !instance.has("LossyImageCompression") && { LossyImageCompression: "01" }),
    ...(isOneOfMany && asSingleFrame(source, number)),
    PixelData: source.encode(values),
  };
  return encodeFile(
    new Map([...kept, ...encodeElements(changed, instance.isExplicit)]),
    instance.isExplicit,
    classUid,
    uid,
  );
}

/** A frame of Enhanced CT becomes an ordinary CT image, which every archive and viewer takes. */
function asSingleFrame({ instance, values }: Frame, number: number): Attributes {
  if (!instance.has("PerFrameFunctionalGroupsSequence") || instance.text("Modality") !== "CT") {
    throw new InputError(
      "of files with several frames, only Enhanced CT can be written as DICOM; choose another format",
    );
  }
  const required: Keyword[] = [
    "ImagePositionPatient",
    "ImageOrientationPatient",
    "PixelSpacing",
    "SliceThickness",
    "KVP",
    "AcquisitionNumber",
    "Laterality",
  ];
  const optional = (["WindowCenter", "WindowWidth", "RescaleType"] as const).filter((keyword) => values.has(keyword));
  return {
    ...Object.fromEntries([...required, ...optional].map((keyword) => [keyword, values.text(keyword)])),
    ImageType: "DERIVED\\SECONDARY\\AXIAL",
    InstanceNumber: `${number}`,
    RescaleSlope: decimals([values.number("RescaleSlope", 1)]),
    RescaleIntercept: decimals([values.number("RescaleIntercept", 0)]),
  };
}

function earlierEquipment({ dataSet, syntax, isExplicit }: Instance, copied: Elements): Uint8Array {
  const element = dataSet.elements[keyOf("ContributingEquipmentSequence")];
  const bytes = copied.get(ATTRIBUTES.ContributingEquipmentSequence[0]);
  // Under the representation UN its items are implicit, and cannot stand beside an explicit one.
  if (!bytes || element.vr === "UN") return new Uint8Array();
  const isDelimited = element.hadUndefinedLength && syntax !== SYNTAX.bigEndian;
  return bytes.subarray(isExplicit ? 12 : 8, bytes.length - (isDelimited ? DELIMITER_BYTES : 0));
}
