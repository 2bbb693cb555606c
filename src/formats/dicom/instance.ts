import dicomParser, { type DataSet } from "dicom-parser";
import { InputError } from "../../volume/errors.ts";
import { joinBytes } from "../numbers.ts";
import { CT_IMAGE_STORAGE, type Keyword, keyOf, SYNTAX } from "./dictionary.ts";

const PREAMBLE_BYTES = 128;

const hasPrefix = (bytes: Uint8Array) =>
  String.fromCharCode(...bytes.subarray(PREAMBLE_BYTES, PREAMBLE_BYTES + 4)) === "DICM";

/** Old archives keep bare data sets, which start with one of the first elements of group 2 or 8. */
export function looksLikeDicom(start: Uint8Array): boolean {
  const [a, b, c, d] = start;
  return (
    hasPrefix(start) ||
    ((a === 2 || a === 8) && b === 0 && c <= 0x18 && d === 0) ||
    (a === 0 && b === 8 && c === 0 && d <= 0x18)
  );
}

/** A data set's values by keyword. Each is looked for in `dataSets`, in order. */
export class Values {
  constructor(private readonly dataSets: DataSet[]) {}

  private holder(keyword: Keyword): DataSet | undefined {
    return this.dataSets.find(({ elements }) => elements[keyOf(keyword)]?.length > 0);
  }

  has(keyword: Keyword): boolean {
    return this.holder(keyword) !== undefined;
  }

  text(keyword: Keyword): string {
    return this.holder(keyword)?.string(keyOf(keyword)) ?? "";
  }

  /** The values of a decimal or integer string, as many as in `absent`, which stands in for an empty one. */
  numbers(keyword: Keyword, absent: number[]): number[] {
    if (!this.text(keyword)) return absent;
    const values = this.text(keyword)
      .split("\\")
      .map((text) => (text.trim() ? Number(text) : Number.NaN));
    if (values.length !== absent.length || !values.every((value) => Math.abs(value) < 1e15)) {
      throw new InputError(`has no valid ${keyword}`);
    }
    return values;
  }

  number(keyword: Keyword, absent: number): number {
    return this.numbers(keyword, [absent])[0];
  }

  unsigned(keyword: Keyword): number {
    const holder = this.holder(keyword);
    if (!holder || holder.elements[keyOf(keyword)].length < 2) {
      throw new InputError(`has no ${keyword}; the file may be cut short`);
    }
    return holder.uint16(keyOf(keyword)) as number;
  }
}

/** One DICOM file. */
export class Instance extends Values {
  readonly dataSet: DataSet;
  readonly syntax: string;

  /** `inflate` undoes a raw deflate. */
  constructor(bytes: Uint8Array, inflate: (deflated: Uint8Array) => Uint8Array) {
    const [dataSet, syntax] = parse(bytes, inflate);
    super([dataSet]);
    [this.dataSet, this.syntax] = [dataSet, syntax];
  }

  get isExplicit(): boolean {
    return this.syntax !== SYNTAX.implicit;
  }

  /** A cut file may have lost everything but its header, which still says what it was. */
  get claimsToBeCt(): boolean {
    return (this.text("MediaStorageSOPClassUID") || this.text("SOPClassUID")).startsWith(CT_IMAGE_STORAGE);
  }

  /** What holds for one frame: its own functional groups, then the shared ones, then the instance. */
  valuesOfFrame(frame: number): Values {
    const itemsOf = (keyword: Keyword) => this.dataSet.elements[keyOf(keyword)]?.items ?? [];
    const groups = [itemsOf("PerFrameFunctionalGroupsSequence")[frame], itemsOf("SharedFunctionalGroupsSequence")[0]];
    const macros = groups.flatMap((item) => Object.values(item?.dataSet?.elements ?? {}));
    const isStandard = ({ tag }: { tag: string }) => Number.parseInt(tag[4], 16) % 2 === 0;
    return new Values([...macros.filter(isStandard).flatMap(({ items }) => items?.[0]?.dataSet ?? []), this.dataSet]);
  }
}

function parse(file: Uint8Array, inflate: (deflated: Uint8Array) => Uint8Array): [DataSet, string] {
  if (!looksLikeDicom(file)) throw new InputError("is not a DICOM file, or is cut short");
  const bytes =
    !hasPrefix(file) && file[0] === 2
      ? joinBytes([new TextEncoder().encode("DICM".padStart(PREAMBLE_BYTES + 4)), file])
      : file;
  const isExplicit = /^[A-Z]{2}$/.test(String.fromCharCode(file[4], file[5]));
  const bareSyntax = hasPrefix(bytes)
    ? undefined
    : file[0] === 0
      ? SYNTAX.bigEndian
      : isExplicit
        ? SYNTAX.explicit
        : SYNTAX.implicit;
  try {
    const meta = bareSyntax ? undefined : (dicomParser.readPart10Header(bytes) as DataSet & { position: number });
    const syntax = bareSyntax ?? meta?.string(keyOf("TransferSyntaxUID")) ?? "";
    const dataSet =
      meta && syntax === SYNTAX.deflated
        ? dicomParser.parseDicom(inflate(bytes.subarray(meta.position)), { TransferSyntaxUID: SYNTAX.explicit })
        : dicomParser.parseDicom(bytes, { TransferSyntaxUID: bareSyntax });
    if (
      Object.values(dataSet.elements).some(({ dataOffset, length }) => dataOffset + length > dataSet.byteArray.length)
    )
      throw new Error();
    return [dataSet, syntax];
  } catch (error) {
    // What the parser throws holds the patient's data set, so it is not passed on.
    throw error instanceof InputError ? error : new InputError("is cut short or corrupt");
  }
}
