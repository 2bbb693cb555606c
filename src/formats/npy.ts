import { InputError } from "../volume/errors.ts";
import { type NumberType, numberType } from "./numbers.ts";
import type { StoredType } from "./raw-layout.ts";

const MAGIC = "\x93NUMPY";
const ALIGNMENT = 64;

export interface NpyHeader {
  shape: number[];
  type: NumberType;
  isFortran: boolean;
  /** Where the values start. */
  offset: number;
}

export function readNpyHeader(start: Uint8Array): NpyHeader {
  const text = String.fromCharCode(...start);
  if (!text.startsWith(MAGIC)) throw new InputError("is not a NumPy array file");
  const [, order, kind, bytes] = text.match(/'descr':\s*'([<>|=])([a-z])(\d)'/) ?? [];
  const [, sizes] = text.match(/'shape':\s*\(([\d\s,L]*)\)/) ?? [];
  if (!kind || sizes === undefined) throw new InputError("does not hold a plain array of numbers");
  return {
    shape: (sizes.match(/\d+/g) ?? []).map(Number),
    type: numberType(kind === "b" ? "u" : kind, Number(bytes), order !== ">"),
    isFortran: /'fortran_order':\s*True/.test(text),
    offset: (start[6] === 1 ? 10 : 12) + start[8] + 256 * start[9],
  };
}

/** What stands before the values. */
export function npyHeader(shape: number[], type: StoredType = "float32"): Uint8Array {
  const dictionary = `{'descr': '${type === "int16" ? "<i2" : "<f4"}', 'fortran_order': False, 'shape': (${shape.join(", ")}), }`;
  const length = ALIGNMENT * Math.ceil((MAGIC.length + 5 + dictionary.length) / ALIGNMENT) - MAGIC.length - 4;
  const text = `${MAGIC}\x01\x00${String.fromCharCode(length, 0)}${dictionary.padEnd(length - 1)}\n`;
  return Uint8Array.from(text, (letter) => letter.charCodeAt(0));
}
