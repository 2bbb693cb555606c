import { InputError } from "../volume/errors.ts";
import type { Placement, Vector } from "../volume/volume.ts";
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

const ENCODINGS = new Map(
  Object.entries({
    raw: "raw",
    gz: "compressed",
    gzip: "compressed",
    txt: "text",
    text: "text",
    ascii: "text",
  } as const),
);
const MM_PER_UNIT = new Map(Object.entries({ "": 1, mm: 1, cm: 10, m: 1000, um: 0.001, µm: 0.001, microns: 0.001 }));
/** By the first letter of a C type or the bits of a sized one. Longer names come first. */
const TYPE_BYTES = [
  [/double|64|long ?long/, 8],
  [/float|32/, 4],
  [/short|16/, 2],
  [/char|8/, 1],
  [/int$/, 4],
] as const;

export function readNrrdHeader(bytes: Uint8Array): RawLayout {
  const lines = headerLines(bytes);
  if (!lines.next().value?.[0].startsWith("NRRD000")) throw new InputError("is not a NRRD file");
  const fields = new Map<string, string>();
  let start = bytes.length;
  for (let next = lines.next(); !next.done; next = lines.next()) {
    const [line, end] = next.value;
    start = end;
    if (line === "") break;
    const [, name, value] = line.match(/^([a-z ]+):(?!=)(.*)$/i) ?? [];
    if (name) fields.set(name.toLowerCase().replaceAll(" ", ""), value.trim());
  }
  const text = (name: string) => fields.get(name.replaceAll(" ", "")) ?? "";
  const numbers = (name: string) => numbersIn(name, text(name));

  const encoding = ENCODINGS.get(text("encoding").toLowerCase());
  if (!encoding) throw new InputError("has an encoding other than raw, gzip or text; save it with gzip");
  const typeName = text("type").toLowerCase();
  const [, size] = TYPE_BYTES.find(([pattern]) => pattern.test(typeName)) ?? [];
  if (!size) throw new InputError('has no valid "type"');
  const kind = /float|double/.test(typeName) ? "f" : typeName.startsWith("u") ? "u" : "i";
  const dataFile = fields.get("datafile");
  if (dataFile && /^LIST\b|%\d*d/.test(dataFile)) {
    throw new InputError("keeps its voxels in several files; save it as one");
  }
  const [skip, lineSkip] = ["byte skip", "line skip"].map((name) => (text(name) ? numbers(name)[0] : 0));
  if (!Number.isInteger(skip) || skip < (encoding === "raw" ? -1 : 0)) throw new InputError('has no valid "byte skip"');
  if (lineSkip !== 0 && (dataFile || !(lineSkip > 0 && lineSkip < 1e4))) {
    throw new InputError('has a "line skip" that cannot be followed');
  }
  for (let line = 0; line < lineSkip; line++) start = lines.next().value?.[1] ?? bytes.length;

  return {
    ...placementOf(text, numbers),
    type: numberType(kind, size, encoding === "text" || text("endian") !== "big"),
    dataFile,
    start: skip === -1 ? "end" : dataFile ? 0 : start,
    encoding,
    skip: Math.max(0, skip),
    action: parseAction(text("content")),
  };
}

function placementOf(text: (name: string) => string, numbers: (name: string) => number[]) {
  const sizes = numbers("sizes");
  const mm = MM_PER_UNIT.get((text("space units") || text("units")).match(/"([^"]*)"/)?.[1] ?? "");
  if (!mm) throw new InputError("has units other than m, cm, mm or µm");
  if (!text("space directions")) {
    const spacings = text("spacings")
      ? text("spacings")
          .split(/\s+/)
          .map((value) => mm * (Number(value) || 1))
      : [];
    return { placement: evenPlacement(sizes, alongAxes(spacings)), isBare: spacings.length === 0, isUnplaced: true };
  }
  if (text("space directions").includes("none")) {
    throw new InputError("has several values a voxel; give one grey volume");
  }
  const space = text("space").toLowerCase();
  const [toLeft, toBack] = [/^(right|ras)/, /anterior|^[rl]as/].map((pattern) => (pattern.test(space) ? -mm : mm));
  const directions = numbers("space directions");
  const inPatient = (list: number[]) =>
    vectorsOf(list, directions.length / sizes.length).map(([x, y, z]): Vector => [x * toLeft, y * toBack, z * mm]);
  return {
    placement: evenPlacement(
      sizes,
      inPatient(directions),
      text("space origin") ? inPatient(numbers("space origin"))[0] : undefined,
    ),
  };
}

/** For gzipped voxels in the same file. */
export function nrrdHeader(
  { columns, rows, columnStep, rowStep, sliceStep, positions }: Placement,
  type: StoredType,
  description: string,
): Uint8Array {
  return new TextEncoder().encode(`NRRD0004
content: ${description}
type: ${type === "int16" ? "short" : "float"}
dimension: 3
space: left-posterior-superior
sizes: ${columns} ${rows} ${positions.length}
space directions: (${columnStep}) (${rowStep}) (${sliceStep})
kinds: domain domain domain
endian: little
encoding: gzip
space origin: (${positions[0]})

`);
}
