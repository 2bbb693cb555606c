import { InputError } from "../volume/errors.ts";

const ARRAYS = {
  u1: Uint8Array,
  i1: Int8Array,
  u2: Uint16Array,
  i2: Int16Array,
  u4: Uint32Array,
  i4: Int32Array,
  u8: BigUint64Array,
  i8: BigInt64Array,
  f4: Float32Array,
  f8: Float64Array,
};

/** How a file stores its values. */
export interface NumberType {
  bytes: number;
  decode(raw: Uint8Array): ArrayLike<number>;
}

/** `kind` is NumPy's: u, i or f. */
export function numberType(kind: string, bytes: number, littleEndian: boolean): NumberType {
  const Values = ARRAYS[`${kind}${bytes}` as keyof typeof ARRAYS];
  if (!Values) throw new InputError(`stores its values as ${kind}${bytes}, which is not supported; use float32`);
  return {
    bytes,
    decode(raw) {
      const copy = new Uint8Array(raw);
      // Reversing the bytes swaps each value's, and reversing the values puts them back in order.
      const values = littleEndian ? new Values(copy.buffer) : new Values(copy.reverse().buffer).reverse();
      return values instanceof BigInt64Array || values instanceof BigUint64Array
        ? Float64Array.from(values, Number)
        : values;
    },
  };
}

export function joinBytes(parts: Uint8Array[]): Uint8Array {
  const joined = new Uint8Array(parts.reduce((sum, { length }) => sum + length, 0));
  let end = 0;
  for (const part of parts) {
    joined.set(part, end);
    end += part.length;
  }
  return joined;
}
