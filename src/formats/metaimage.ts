import { InputError } from "../volume/errors.ts";
import { length, type Placement, scaled, unit } from "../volume/volume.ts";
import { parseAction } from "./description.ts";
import { numberType } from "./numbers.ts";
import {
  alongAxes,
  evenPlacement,
  headerLines,
  numbersIn,
  type RawLayout,
  type StoredType,
  vectorsOf,
} from "./raw-layout.ts";

const TYPE_BYTES = new Map(Object.entries({ CHAR: 1, SHORT: 2, INT: 4, LONG: 4, LONG_LONG: 8, FLOAT: 4, DOUBLE: 8 }));

export function readMetaImageHeader(bytes: Uint8Array): RawLayout {
  const fields = new Map<string, string>();
  let start = 0;
  for (const [line, end] of headerLines(bytes)) {
    const [, name, value] = line.match(/^(\w+)\s*=(.*)$/) ?? [];
    if (name) fields.set(name, value.trim());
    start = end;
    if (name === "ElementDataFile") break;
  }
  const dataFile = fields.get("ElementDataFile");
  if (!dataFile) throw new InputError("is not a MetaImage file, or is cut short");
  if (/^LIST\b|%\d*d/.test(dataFile)) throw new InputError("keeps its voxels in several files; save it as one");
  // Several fields go by more than one name.
  const numbers = (...names: string[]) => {
    const name = names.find((name) => fields.has(name));
    return name === undefined ? undefined : numbersIn(name, fields.get(name) ?? "");
  };
  const isTrue = (...names: string[]) => names.some((name) => /^(t|1)/i.test(fields.get(name) ?? ""));

  if ((numbers("ElementNumberOfChannels")?.[0] ?? 1) !== 1) {
    throw new InputError("has several values a voxel; give one grey volume");
  }
  const [, unsigned, typeName] = fields.get("ElementType")?.match(/^MET_(U?)(\w+)$/) ?? [];
  const size = TYPE_BYTES.get(typeName);
  if (!size) throw new InputError('has no valid "ElementType"');
  const kind = /FLOAT|DOUBLE/.test(typeName) ? "f" : unsigned ? "u" : "i";
  const encoding =
    fields.has("BinaryData") && !isTrue("BinaryData") ? "text" : isTrue("CompressedData") ? "compressed" : "raw";

  const sizes = numbers("DimSize") ?? [];
  const spacings = numbers("ElementSpacing", "ElementSize");
  const matrix = numbers("TransformMatrix", "Rotation", "Orientation");
  const origin = numbers("Offset", "Position", "Origin");
  const steps = (matrix ? vectorsOf(matrix, sizes.length) : alongAxes([])).map((direction, axis) =>
    scaled(direction, spacings?.[axis] ?? 1),
  );
  const isLocal = /^local$/i.test(dataFile);
  const [skip = 0] = numbers("HeaderSize") ?? [];
  if (!Number.isInteger(skip) || skip < (encoding === "raw" ? -1 : 0)) {
    throw new InputError('has no valid "HeaderSize"');
  }
  return {
    placement: evenPlacement(sizes, steps, origin && vectorsOf(origin, sizes.length)[0]),
    type: numberType(kind, size, !isTrue("BinaryDataByteOrderMSB", "ElementByteOrderMSB")),
    dataFile: isLocal ? undefined : dataFile,
    start: skip === -1 ? "end" : skip || (isLocal ? start : 0),
    encoding,
    isBare: !spacings,
    isUnplaced: !matrix,
    action: parseAction(fields.get("Comment")),
  };
}

/** For plain voxels in the same file. */
export function metaImageHeader(
  { columns, rows, columnStep, rowStep, sliceStep, positions }: Placement,
  type: StoredType,
  description: string,
): Uint8Array {
  const steps = [columnStep, rowStep, sliceStep];
  return new TextEncoder().encode(`Comment = ${description}
ObjectType = Image
NDims = 3
BinaryData = True
BinaryDataByteOrderMSB = False
CompressedData = False
TransformMatrix = ${steps.flatMap(unit).join(" ")}
Offset = ${positions[0].join(" ")}
ElementSpacing = ${steps.map(length).join(" ")}
DimSize = ${columns} ${rows} ${positions.length}
ElementType = ${type === "int16" ? "MET_SHORT" : "MET_FLOAT"}
ElementDataFile = LOCAL
`);
}
