import type { DataSet, Element } from "dicom-parser";
import { joinBytes } from "../numbers.ts";
import { LONG_VRS, SYNTAX } from "./dictionary.ts";
import { type Elements, elementBytes, itemBytes } from "./encode.ts";
import type { Instance } from "./instance.ts";

// biome-ignore format: a table
const WORD_BYTES: Record<string, number> = { AT: 2, OW: 2, SS: 2, US: 2, FL: 4, OF: 4, OL: 4, SL: 4, UL: 4, FD: 8, OD: 8 };

const tagOf = ({ tag }: Element) => Number.parseInt(tag.slice(1), 16);

/** Group lengths would go stale, and the file's meta information and the delimiters of items are no data. */
const isData = (tag: number) => tag >>> 16 > 2 && tag % 0x10000 !== 0 && tag >>> 16 !== 0xfffe;

/**
 * Each element's bytes as they are, so that private and non-Latin values survive. Big endian is retired and little
 * accepted, so there the numbers are turned round.
 */
export function copyElements({ dataSet, syntax, isExplicit }: Instance): Elements {
  if (syntax === SYNTAX.bigEndian) return littleEndian(dataSet);
  const starts = Object.values(dataSet.elements)
    .map((element) => ({
      tag: tagOf(element),
      start: element.dataOffset - (isExplicit && LONG_VRS.includes(element.vr ?? "") ? 12 : 8),
    }))
    .sort((a, b) => a.start - b.start);
  const elements = starts.map(
    ({ tag, start }, i) => [tag, dataSet.byteArray.subarray(start, starts[i + 1]?.start)] as const,
  );
  return new Map(elements.filter(([tag]) => isData(tag)));
}

function littleEndian({ elements, byteArray }: DataSet): Elements {
  const value = ({ vr = "", items, dataOffset, length }: Element) => {
    if (vr === "SQ") {
      return joinBytes((items ?? []).map(({ dataSet }) => itemBytes(dataSet ? littleEndian(dataSet) : new Map())));
    }
    const last = (WORD_BYTES[vr] ?? 1) - 1;
    return new Uint8Array(length).map((_, i) => byteArray[dataOffset + (i ^ last)]);
  };
  const data = Object.values(elements).filter((element) => isData(tagOf(element)));
  return new Map(data.map((element) => [tagOf(element), elementBytes(tagOf(element), value(element), element.vr)]));
}
