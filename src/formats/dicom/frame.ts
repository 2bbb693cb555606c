import { Workspace } from "../../tomography/workspace.ts";
import { InputError } from "../../volume/errors.ts";
import { clamp } from "../../volume/image.ts";
import { checkVolumeSize } from "../../volume/limits.ts";
import type { PaddingRange } from "../../volume/padding.ts";
import { joinBytes } from "../numbers.ts";
import { codecOf, decodeFrame, type FrameFormat } from "./codecs.ts";
import { keyOf, SYNTAX } from "./dictionary.ts";
import type { Instance, Values } from "./instance.ts";

const WORDS = { 8: Uint8Array, 16: Uint16Array, 32: Uint32Array };
type Words = Uint8Array | Uint16Array | Uint32Array;

const isNative = (syntax: string) => Object.values(SYNTAX).includes(syntax);

/** Throws if the instance's pixels cannot be read, without reading them. */
export function frameFormat(instance: Instance): FrameFormat & { count: number } {
  const [columns, rows, count] = [
    instance.unsigned("Columns"),
    instance.unsigned("Rows"),
    instance.number("NumberOfFrames", 1),
  ];
  checkVolumeSize(columns, rows, count);
  if (instance.unsigned("SamplesPerPixel") !== 1 || instance.text("PhotometricInterpretation").startsWith("PALETTE")) {
    throw new InputError("is in colour; only grey images can be read");
  }
  const [bitsAllocated, bitsStored, highBit] = (["BitsAllocated", "BitsStored", "HighBit"] as const).map((keyword) =>
    instance.unsigned(keyword),
  );
  if (!(bitsAllocated in WORDS) || bitsStored < 1 || highBit < bitsStored - 1 || highBit >= bitsAllocated) {
    throw new InputError(`stores ${bitsStored} bits in ${bitsAllocated}, up to bit ${highBit}, which cannot be read`);
  }
  const [present, needed] = [
    instance.dataSet.elements[keyOf("PixelData")].length,
    (count * columns * rows * bitsAllocated) / 8,
  ];
  if (!isNative(instance.syntax)) codecOf(instance.syntax);
  else if (present < needed) throw new InputError(`is cut short: it has ${present} of ${needed} bytes of pixels`);
  return { columns, rows, bitsAllocated, bitsStored, count };
}

/** One image of an instance: its stored words, and how they stand for Hounsfield units. */
export class Frame {
  readonly values: Values;
  private readonly isSigned: boolean;
  private readonly bits: number;
  private readonly lowBit: number;
  private readonly slope: number;
  private readonly intercept: number;

  private constructor(
    readonly instance: Instance,
    readonly index: number,
    private readonly words: Words,
  ) {
    this.values = instance.valuesOfFrame(index);
    this.isSigned = instance.unsigned("PixelRepresentation") === 1;
    this.bits = instance.unsigned("BitsStored");
    this.lowBit = instance.unsigned("HighBit") + 1 - this.bits;
    [this.slope, this.intercept] = [this.values.number("RescaleSlope", 1), this.values.number("RescaleIntercept", 0)];
    if (this.slope === 0) throw new InputError("has a RescaleSlope of 0");
  }

  static async read(instance: Instance, index: number): Promise<Frame> {
    const format = frameFormat(instance);
    const { syntax, dataSet } = instance;
    const Words = WORDS[format.bitsAllocated as keyof typeof WORDS];
    if (!isNative(syntax)) {
      const bytes = await decodeFrame(syntax, encodedFrame(instance, index, format.count), format);
      return new Frame(instance, index, new Words(new Uint8Array(bytes).buffer));
    }
    const length = format.columns * format.rows * Words.BYTES_PER_ELEMENT;
    const start = dataSet.elements[keyOf("PixelData")].dataOffset + index * length;
    const inFile = dataSet.byteArray.subarray(start, start + length);
    if (syntax === SYNTAX.bigEndian) {
      return new Frame(instance, index, new Words(new Uint8Array(inFile).reverse().buffer).reverse());
    }
    const bytes = inFile.byteOffset % Words.BYTES_PER_ELEMENT === 0 ? inFile : new Uint8Array(inFile);
    return new Frame(
      instance,
      index,
      new Words(bytes.buffer as ArrayBuffer, bytes.byteOffset, format.columns * format.rows),
    );
  }

  hounsfield(words = this.words): Float32Array {
    return this.rescaled(words).slice();
  }

  get padding(): PaddingRange | undefined {
    const range = this.storedPadding?.map((stored) => Math.fround(stored * this.slope + this.intercept));
    return range && [Math.min(...range), Math.max(...range)];
  }

  /** The highest value that BitsStored and the rescale can encode. */
  get maxStorableValue(): number {
    return Math.fround(Math.max(...this.storedRange.map((stored) => stored * this.slope + this.intercept)));
  }

  /** Only an explicit RescaleType counts: cone-beam scanners omit it, though the standard then implies HU. */
  get isDeclaredHu(): boolean {
    return this.values.text("RescaleType").toUpperCase() === "HU";
  }

  /** New words in this frame's encoding. Values past its range are clamped, and unchanged ones keep their bits. */
  encode(values: Float32Array): Words {
    const words = this.words.slice();
    let [low, high] = this.storedRange;
    // A corrected value must not pass for padding.
    const [first, last] = this.storedPadding ?? [];
    if (first <= low) low = Math.max(low, last + 1);
    if (last >= high) high = Math.min(high, first - 1);
    const { lowBit, slope, intercept } = this;
    const before = this.rescaled(words);
    for (let i = 0; i < words.length; i++) {
      if (values[i] === before[i]) continue;
      const stored = clamp(Math.round((values[i] - intercept) / slope), low, high);
      words[i] = (stored >= first && stored <= last ? last + 1 : stored) << lowBit;
    }
    return words;
  }

  private get storedRange(): [low: number, high: number] {
    return this.isSigned ? [-(2 ** (this.bits - 1)), 2 ** (this.bits - 1) - 1] : [0, 2 ** this.bits - 1];
  }

  private get storedPadding(): number[] | undefined {
    const { instance } = this;
    if (!instance.has("PixelPaddingValue")) return undefined;
    const limit = instance.has("PixelPaddingRangeLimit") ? "PixelPaddingRangeLimit" : "PixelPaddingValue";
    const words = [instance.unsigned("PixelPaddingValue"), instance.unsigned(limit)];
    return words.map((word) => (this.isSigned ? (word << 16) >> 16 : word)).sort((a, b) => a - b);
  }

  /** Good until the kernels' next use. */
  private rescaled(words: Words): Float32Array {
    const workspace = new Workspace();
    const [input, output] = [workspace.put(words), workspace.allocate(words.length + 4)];
    const layout = [words.BYTES_PER_ELEMENT, this.bits, this.lowBit, Number(this.isSigned)];
    workspace.kernels.rescaleWords(output, input, words.length, ...layout, this.slope, this.intercept);
    return workspace.floats(output, words.length);
  }
}

/** A frame may span several fragments, and the table that says which is optional. */
function encodedFrame({ dataSet: { elements, byteArray } }: Instance, index: number, count: number): Uint8Array {
  const { fragments = [], basicOffsetTable = [] } = elements[keyOf("PixelData")];
  const starts = fragments.filter(({ offset, position }, i) => {
    if (i === 0 || count === 1 || fragments.length === count) return i === 0 || count > 1;
    if (basicOffsetTable.length === count) return basicOffsetTable.includes(offset);
    return byteArray[position] === 0xff && [0xd8, 0x4f].includes(byteArray[position + 1]);
  });
  if (starts.length !== count) {
    throw new InputError(`is cut short or corrupt: it has ${starts.length} of ${count} frames`);
  }
  const own = fragments.slice(
    fragments.indexOf(starts[index]),
    index + 1 < count ? fragments.indexOf(starts[index + 1]) : undefined,
  );
  return joinBytes(own.map(({ position, length }) => byteArray.subarray(position, position + length)));
}
