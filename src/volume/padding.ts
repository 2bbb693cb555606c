import { AIR_HU, type Image, type Mask, withValues } from "./image.ts";
import { flood, maskWhere, outsideInscribedCircle, replaced } from "./masks.ts";

/** The lowest and highest value that a file declares to be padding. */
export type PaddingRange = [low: number, high: number];

/** A constant below this cannot be air that the scanner clipped. */
const BELOW_ANY_AIR_HU = -1100;

export function findDeclaredPadding({ values }: Image, declared?: PaddingRange): Mask {
  return declared
    ? maskWhere(values, (value) => value >= declared[0] && value <= declared[1])
    : new Uint8Array(values.length);
}

/** Pixels that are no measurement: a declared value, or a constant region outside the field of view. */
export function findPadding(image: Image, declared?: PaddingRange): Mask {
  const { columns, values } = image;
  const padding = findDeclaredPadding(image, declared);
  const outside = outsideInscribedCircle(image);
  for (const corner of [0, columns - 1, values.length - columns, values.length - 1]) {
    const constant = values[corner];
    // Padding at -1024 runs into clipped streaks in air, which are to be corrected. The field of view parts them.
    const limit = constant < BELOW_ANY_AIR_HU ? undefined : outside;
    const region = flood(image, [corner], (i) => values[i] === constant && limit?.[i] !== 0, padding);
    if (region.length < columns) for (const index of region) padding[index] = 0;
  }
  return padding;
}

/** Runs a correction that sees air where there is padding, and puts the padding back. */
export async function keepingPadding<T extends Image>(
  image: T,
  declared: PaddingRange | undefined,
  correct: (image: T, padding: Mask) => Promise<Float32Array>,
): Promise<Float32Array> {
  const padding = findPadding(image, declared);
  const corrected = await correct(withValues(image, replaced(image.values, padding, AIR_HU)), padding);
  return replaced(corrected, padding, image.values);
}

export function withoutPadding<T extends Image>(image: T, declared?: PaddingRange): T {
  return withValues(image, replaced(image.values, findPadding(image, declared), AIR_HU));
}
