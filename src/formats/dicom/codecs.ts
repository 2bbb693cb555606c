import { InputError } from "../../volume/errors.ts";

/** Compressed transfer syntaxes, by what follows 1.2.840.10008.1.2. */
// biome-ignore format: a table
const CODECS: Record<string, "rle" | "decodeJpeg" | "decodeJpegLs" | "decodeJpeg2000"> = {
  "5": "rle",
  "4.50": "decodeJpeg", "4.51": "decodeJpeg", "4.57": "decodeJpeg", "4.70": "decodeJpeg",
  "4.80": "decodeJpegLs", "4.81": "decodeJpegLs",
  // OpenJPEG reads High-Throughput JPEG 2000 too, and unlike OpenJPH it notices missing data.
  "4.90": "decodeJpeg2000", "4.91": "decodeJpeg2000", "4.201": "decodeJpeg2000", "4.202": "decodeJpeg2000", "4.203": "decodeJpeg2000",
};
const LOSSY = ["4.50", "4.51", "4.81", "4.91", "4.203"];

const suffixOf = (syntax: string) => syntax.replace(/^1\.2\.840\.10008\.1\.2\./, "");

export const mayBeLossy = (syntax: string) => LOSSY.includes(suffixOf(syntax));

/** In a browser, where the decoders' WebAssembly is. */
export const codecFiles: { webAssemblyModulePathOrUrl?: string } = {};

export interface FrameFormat {
  columns: number;
  rows: number;
  bitsAllocated: number;
  bitsStored: number;
}

export function codecOf(syntax: string) {
  const suffix = suffixOf(syntax);
  if (Object.hasOwn(CODECS, suffix)) return CODECS[suffix];
  const isRetired = /^4\.(5[2-689]|6[0-6])$/.test(suffix);
  const name = `transfer syntax ${syntax.replace(/[^\d.]/g, "")}`;
  throw new InputError(
    `has ${name}, ${isRetired ? "a retired JPEG process" : "which CT does not use"}; decompress it first`,
  );
}

/** One frame's little-endian words. */
export async function decodeFrame(syntax: string, encoded: Uint8Array, format: FrameFormat): Promise<Uint8Array> {
  const { columns, rows, bitsAllocated, bitsStored } = format;
  const codec = codecOf(syntax);
  if (codec === "rle") return decodeRle(encoded, columns * rows, bitsAllocated / 8);
  const precision = checkStream(encoded, format);
  const { Context, NativeCodecs, log } = (await import("dcmjs-codecs")).default;
  log.setLevel("silent");
  if (!NativeCodecs.isInitialized()) await NativeCodecs.initializeAsync(codecFiles);
  // The stream says how wide its samples are, whatever the data set claims.
  const bytes = Math.ceil(precision / 8);
  const described = {
    width: columns,
    height: rows,
    bitsAllocated: 8 * bytes,
    bitsStored: Math.min(bitsStored, precision),
  };
  const context = new Context({
    ...described,
    samplesPerPixel: 1,
    pixelRepresentation: 0,
    photometricInterpretation: "MONOCHROME2",
    encodedBuffer: encoded,
  });
  let decoded: Uint8Array | undefined;
  try {
    decoded = NativeCodecs[codec](context).getDecodedBuffer();
  } catch {
    // A decoder that failed leaves its memory in any state.
    NativeCodecs.release();
  }
  if (!decoded || decoded.length < columns * rows * bytes) throw new InputError("its compressed pixels are corrupt");
  const samples = decoded.subarray(0, columns * rows * bytes);
  return 8 * bytes === bitsAllocated ? samples : new Uint8Array(new Uint16Array(samples).buffer);
}

/** Decoders fill in what is missing, and allocate what a stream asks for, so both are checked first. Gives its bits. */
function checkStream(encoded: Uint8Array, { columns, rows, bitsAllocated }: FrameFormat): number {
  const view = new DataView(encoded.buffer, encoded.byteOffset, encoded.length);
  const tail = encoded.subarray(-16);
  if (!tail.some((byte, i) => byte === 0xff && tail[i + 1] === 0xd9)) {
    throw new InputError("its compressed pixels are cut short");
  }
  // JPEG 2000's SIZ follows its SOC; a JPEG's frame header follows any number of other segments.
  const siz = encoded
    .subarray(0, 4096)
    .findIndex((_, at) => at + 46 < encoded.length && view.getUint32(at) === 0xff4fff51);
  let found: number[] = [];
  if (siz >= 0 && encoded[1] !== 0xd8)
    found = [
      view.getUint32(siz + 8),
      view.getUint32(siz + 12),
      view.getUint16(siz + 40),
      (encoded[siz + 42] & 127) + 1,
    ];
  for (
    let at = 2;
    found.length === 0 && at + 10 < encoded.length && encoded[at] === 0xff;
    at += 2 + view.getUint16(at + 2)
  ) {
    if ([0xc0, 0xc1, 0xc3, 0xf7].includes(encoded[at + 1])) {
      found = [view.getUint16(at + 7), view.getUint16(at + 5), encoded[at + 9], encoded[at + 4]];
    }
  }
  const [width, height, components, precision] = found;
  if (
    width !== columns ||
    height !== rows ||
    components !== 1 ||
    !(precision >= 2 && precision <= bitsAllocated && bitsAllocated <= 16)
  ) {
    throw new InputError("its compressed pixels are corrupt, or not of the size that its header gives");
  }
  return precision;
}

/** PS3.5 annex G: one PackBits segment for each byte of the words, the most significant first. */
function decodeRle(encoded: Uint8Array, count: number, bytes: number): Uint8Array {
  const corrupt = new InputError("its run-length pixels are cut short or corrupt");
  if (encoded.length < 64) throw corrupt;
  const [segments, ...starts] = new Uint32Array(new Uint8Array(encoded.subarray(0, 64)).buffer);
  if (segments !== bytes) throw corrupt;
  const words = new Uint8Array(count * bytes);
  for (let segment = 0; segment < bytes; segment++) {
    const packed = encoded.subarray(starts[segment], segment + 1 < bytes ? starts[segment + 1] : undefined);
    for (let [at, out] = [0, bytes - 1 - segment]; out < words.length; ) {
      const control = packed[at++];
      const taken = control < 128 ? control + 1 : Number(control > 128);
      if (at + taken > packed.length) throw corrupt;
      const run = control > 128 ? 257 - control : taken;
      for (let i = 0; i < run; i++, out += bytes) words[out] = packed[control > 128 ? at : at + i];
      at += taken;
    }
  }
  return words;
}
