import { joinBytes } from "../numbers.ts";
import { ATTRIBUTES, type Keyword, LONG_VRS, SYNTAX } from "./dictionary.ts";

/** ASCII text, a binary number, words, or a sequence's items, each of which may be encoded already. */
type Value = string | number | ArrayBufferView | (Attributes | Uint8Array)[];
export type Attributes = { [keyword in Keyword]?: Value };

/** Whole encoded elements by tag. */
export type Elements = Map<number, Uint8Array>;

const ITEM_TAG = 0xfffee000;
const IMPLEMENTATION_UID = "2.25.188276539184907318652410937743269845131";

/** A UID from a UUID (PS3.5 B.2), which needs no registered root. Its first bit is set, which fixes its length. */
export function uidFrom(hex: string): string {
  const uuid = `${hex.slice(0, 12)}8${hex.slice(13, 16)}8${hex.slice(17, 32)}`;
  return `2.25.${BigInt(`0x${uuid}`) | (1n << 127n)}`;
}

export function newUid(): string {
  return uidFrom(crypto.randomUUID().replaceAll("-", ""));
}

/** A decimal string has at most 16 characters. */
export function decimals(values: readonly number[]): string {
  return values.map((value) => Number(value.toPrecision(8))).join("\\");
}

export function encodeElements(attributes: Attributes, explicit: boolean): Elements {
  return new Map(
    Object.entries(attributes).map(([keyword, value]) => {
      const [tag, vr] = ATTRIBUTES[keyword as Keyword];
      return [tag, elementBytes(tag, encodeValue(vr, value, explicit), explicit ? vr : undefined)];
    }),
  );
}

/** A Part 10 file, in little endian. */
export function encodeFile(elements: Elements, explicit: boolean, classUid: string, instanceUid: string): Uint8Array {
  const described = {
    FileMetaInformationVersion: Uint8Array.of(0, 1),
    MediaStorageSOPClassUID: classUid,
    MediaStorageSOPInstanceUID: instanceUid,
    TransferSyntaxUID: explicit ? SYNTAX.explicit : SYNTAX.implicit,
    ImplementationClassUID: IMPLEMENTATION_UID,
  };
  const meta = joinBytes(byTag(encodeElements(described, true)));
  const metaLength = byTag(encodeElements({ FileMetaInformationGroupLength: meta.length }, true));
  return joinBytes([new Uint8Array(128), new TextEncoder().encode("DICM"), ...metaLength, meta, ...byTag(elements)]);
}

/** Without `vr`, the element is implicit. */
export function elementBytes(tag: number, value: Uint8Array, vr?: string): Uint8Array {
  const length = value.length + (value.length % 2);
  const longLength = [length & 0xffff, length >>> 16];
  const rest = vr
    ? [vr.charCodeAt(0) + 256 * vr.charCodeAt(1), ...(LONG_VRS.includes(vr) ? [0, ...longLength] : [length])]
    : longLength;
  return joinBytes([
    new Uint8Array(Uint16Array.of(tag >>> 16, tag & 0xffff, ...rest).buffer),
    value,
    new Uint8Array(value.length % 2),
  ]);
}

export function itemBytes(elements: Elements): Uint8Array {
  return elementBytes(ITEM_TAG, joinBytes(byTag(elements)));
}

function encodeValue(vr: string, value: Value, explicit: boolean): Uint8Array {
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  if (typeof value === "number") return new Uint8Array((vr === "UL" ? Uint32Array : Uint16Array).of(value).buffer);
  if (typeof value === "string") return new TextEncoder().encode(value.length % 2 && vr !== "UI" ? `${value} ` : value);
  return joinBytes(
    value.map((item) => (item instanceof Uint8Array ? item : itemBytes(encodeElements(item, explicit)))),
  );
}

function byTag(elements: Elements): Uint8Array[] {
  return [...elements].sort(([a], [b]) => a - b).map(([, bytes]) => bytes);
}
