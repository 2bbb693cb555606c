import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { inflateSync } from "node:zlib";
import { parseAction } from "../../formats/description.ts";
import { InputError } from "../../volume/errors.ts";
import type { ArrayFile, CheckShape } from "./arrays.ts";
import { filesUnder, withFile } from "./files.ts";

export const PAGE_NAME = /\.(tiff?|png)$/i;

/** A TIFF file of one page or many, or a PNG file. */
export function openPages(path: string, check: CheckShape): Promise<ArrayFile> {
  return /\.png$/i.test(path) ? openPng(path, check) : openTiff(path, check);
}

async function openPng(path: string, check: CheckShape): Promise<ArrayFile> {
  const bytes = await readFile(path);
  if (bytes.length < 33 || bytes.toString("latin1", 1, 4) !== "PNG") throw new InputError("is not a PNG file");
  if (bytes[24] !== 16 || bytes[25] !== 0) {
    throw new InputError("is not 16-bit grey; a picture for viewing has lost its CT values");
  }
  const shape = [bytes.readUInt32BE(20), bytes.readUInt32BE(16)];
  check(shape);
  checkInflation(bytes, shape[0] * (2 * shape[1] + 8));
  const { decode } = await import("fast-png");
  return { shape, plane: async () => new Float32Array(decode(bytes, { checkCrc: true }).data), close() {} };
}

/** The decoder inflates whatever it is given, so that is tried first, with a limit. */
function checkInflation(png: Buffer, limit: number): void {
  const data: Buffer[] = [];
  for (let at = 8; at + 12 <= png.length; at += 12 + png.readUInt32BE(at)) {
    if (png.toString("latin1", at + 4, at + 8) === "IDAT") {
      data.push(png.subarray(at + 8, at + 8 + png.readUInt32BE(at)));
    }
  }
  try {
    inflateSync(Buffer.concat(data), { maxOutputLength: limit });
  } catch {
    throw new InputError("is cut short or corrupt, or inflates past the size that its header gives");
  }
}

async function openTiff(path: string, check: CheckShape): Promise<ArrayFile> {
  const { size } = await stat(path);
  const tiff = await (await import("geotiff")).fromFile(path);
  const close = async () => void (await tiff.close());
  try {
    const [first, count] = [await tiff.getImage(), await tiff.getImageCount()];
    const [rows, columns] = [first.getHeight(), first.getWidth()];
    const shape = count > 1 ? [count, rows, columns] : [rows, columns];
    check(shape);
    const plane = async (index: number) => {
      const page = await tiff.getImage(index);
      if (page.getSamplesPerPixel() !== 1) throw new InputError("is in colour; it must be grey");
      if (page.getHeight() !== rows || page.getWidth() !== columns) {
        throw new InputError(`page ${index + 1} differs in size`);
      }
      // The reader undoes a predictor in the wrong byte order, and says nothing.
      if (!page.littleEndian && ((await page.fileDirectory.loadValue("Predictor")) ?? 1) > 1) {
        throw new InputError("is big-endian with a predictor, which cannot be read; save it without one");
      }
      // The reader takes what lies past the end of the file for zeros.
      const [starts, lengths] = await Promise.all(
        (page.isTiled
          ? (["TileOffsets", "TileByteCounts"] as const)
          : (["StripOffsets", "StripByteCounts"] as const)
        ).map((tag) => page.fileDirectory.loadValue(tag)),
      );
      if (Array.from(starts ?? [], (start, i) => Number(start) + Number(lengths?.[i])).some((end) => end > size)) {
        throw new InputError(`is cut short at page ${index + 1}`);
      }
      return new Float32Array(await page.readRasters({ interleave: true }));
    };
    const description = await first.fileDirectory.loadValue("ImageDescription");
    return { shape, action: parseAction(`${description}`), plane, close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** One page a file, in the order of the numbers in their names. */
export async function openPageFolder(folder: string, check: CheckShape): Promise<ArrayFile> {
  const names = (await filesUnder(folder))
    .filter((name) => PAGE_NAME.test(name))
    .sort(new Intl.Collator("en", { numeric: true }).compare);
  if (new Set(names.map((name) => name.replace(/\d+/g, ""))).size !== 1) {
    throw new InputError("must hold one stack of TIFF or PNG files, whose names differ only by a number");
  }
  const read = (name: string) =>
    withFile(name, async () => {
      const file = await openPages(join(folder, name), (shape) => check([names.length, ...shape.slice(-2)]));
      try {
        if (file.shape.length !== 2) throw new InputError("has several pages; in a folder, each file is one");
        return { shape: file.shape, values: await file.plane(0) };
      } finally {
        await file.close();
      }
    });
  const { shape } = await read(names[0]);
  return {
    shape: [names.length, ...shape],
    async plane(index) {
      const page = await read(names[index]);
      if (`${page.shape}` !== `${shape}`) throw new InputError(`${names[index]} differs in size from ${names[0]}`);
      return page.values;
    },
    close() {},
  };
}
