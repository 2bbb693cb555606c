import { InputError } from "../volume/errors.ts";
import type { Placement } from "../volume/volume.ts";
import type { StoredType } from "./raw-layout.ts";

const [ASCII, SHORT, LONG] = [2, 3, 4];
const ENTRIES = 11;
const DIRECTORY_BYTES = 2 + 12 * ENTRIES + 4;

/** Everything before the pixels of an uncompressed TIFF with a page a slice: all its directories come first. */
export function tiffHeader({ columns, rows, positions }: Placement, type: StoredType, description: string): Uint8Array {
  const bits = type === "int16" ? 16 : 32;
  const pageBytes = (columns * rows * bits) / 8;
  const text = new TextEncoder().encode(`${description}\0`);
  const textStart = 8 + positions.length * DIRECTORY_BYTES;
  const bytes = new Uint8Array(4 * Math.ceil((textStart + text.length) / 4));
  if (bytes.length + positions.length * pageBytes >= 2 ** 32) {
    throw new InputError("would pass TIFF's limit of 4 GB; choose another format");
  }
  bytes.set([0x49, 0x49, 42, 0, 8]);
  bytes.set(text, textStart);

  const view = new DataView(bytes.buffer);
  for (const page of positions.keys()) {
    const entries = {
      ImageWidth: [256, LONG, columns],
      ImageLength: [257, LONG, rows],
      BitsPerSample: [258, SHORT, bits],
      Compression: [259, SHORT, 1],
      PhotometricInterpretation: [262, SHORT, 1],
      ImageDescription: [270, ASCII, textStart, text.length],
      StripOffsets: [273, LONG, bytes.length + page * pageBytes],
      SamplesPerPixel: [277, SHORT, 1],
      RowsPerStrip: [278, LONG, rows],
      StripByteCounts: [279, LONG, pageBytes],
      SampleFormat: [339, SHORT, type === "int16" ? 2 : 3],
    };
    const start = 8 + page * DIRECTORY_BYTES;
    view.setUint16(start, ENTRIES, true);
    for (const [i, [tag, kind, value, count = 1]] of Object.values(entries).entries()) {
      for (const [k, word] of [tag + (kind << 16), count, value].entries()) {
        view.setUint32(start + 2 + 12 * i + 4 * k, word, true);
      }
    }
    if (page < positions.length - 1) view.setUint32(start + DIRECTORY_BYTES - 4, start + DIRECTORY_BYTES, true);
  }
  return bytes;
}
