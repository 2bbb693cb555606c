import { Inflate } from "fflate";
import { InputError, naming } from "../../volume/errors.ts";
import { MAX_SIDE } from "../../volume/limits.ts";
import { joinBytes } from "../numbers.ts";
import type { Scan } from "../scan.ts";
import { Frame } from "./frame.ts";
import { Instance, looksLikeDicom } from "./instance.ts";
import { layOut, type Summary, summarise } from "./series.ts";

/** A file in a folder or in a zip. Nothing is ever unpacked to disk. */
export interface Entry {
  name: string;
  size: number;
  /** Enough of its first bytes to tell what it is. */
  peek(): Promise<Uint8Array>;
  read(): Promise<Uint8Array>;
}

export const PEEK_BYTES = 132;
const INFLATE_STEP_BYTES = 4096;
export const MAX_FILE_BYTES = 2 ** 31 - 1;
/** One slice of the largest size, and its header. */
const MAX_INFLATED_BYTES = 2 * MAX_SIDE ** 2 + 2 ** 24;

const DICOM_NAME = /\.(dcm|ima|dicom)$/i;

function inflate(deflated: Uint8Array): Uint8Array {
  try {
    const parts: Uint8Array[] = [];
    let length = 0;
    const stream = new Inflate((part) => {
      parts.push(part);
      length += part.length;
    });
    // In small steps, none of which can inflate to much.
    for (let at = 0; at < deflated.length; at += INFLATE_STEP_BYTES) {
      stream.push(deflated.subarray(at, at + INFLATE_STEP_BYTES), at + INFLATE_STEP_BYTES >= deflated.length);
      if (length > MAX_INFLATED_BYTES) throw new RangeError();
    }
    return joinBytes(parts);
  } catch {
    throw new InputError("is cut short or corrupt, or inflates past the size of the largest slice");
  }
}

async function readInstance({ size, read }: Entry): Promise<Instance> {
  if (size > MAX_FILE_BYTES) throw new InputError("is larger than the limit for one DICOM file, 2 GB");
  return new Instance(await read(), inflate);
}

/** The images among `entries`. Stray files are passed over, but a slice never is: one that is broken is an error. */
export async function indexImages(entries: Entry[], signal?: AbortSignal): Promise<Summary[]> {
  const images: Summary[] = [];
  const strays: string[] = [];
  for (const entry of entries) {
    signal?.throwIfAborted();
    await naming(entries.length > 1 ? entry.name : "", async () => {
      if (!DICOM_NAME.test(entry.name) && !looksLikeDicom(await entry.peek())) return strays.push(entry.name);
      const summary = summarise(entry.name, await readInstance(entry));
      if (summary) images.push(summary);
    });
  }
  // Slices on a CD have no extension. A file named like them, but for its number, was one.
  const pattern = (name: string) => name.replace(/\d+/g, "0");
  const patterns = new Set(images.map(({ name }) => pattern(name)));
  const lost = strays.find((name) => patterns.has(pattern(name)));
  if (lost) throw new InputError(`${lost}: is named like a slice, but is not DICOM; it may be cut short or corrupt`);
  return images;
}

/** One series. Its files are read again as their slices are asked for, so that memory does not grow with it. */
export function dicomScan(entries: Entry[], members: Summary[]): Omit<Scan, "close"> {
  const { placement, frames, isBare } = layOut(members);
  const byName = new Map(entries.map((entry) => [entry.name, entry]));
  const [{ modality, patient, action }] = members;
  let last: { name: string; instance: Instance } | undefined;
  return {
    format: "DICOM",
    placement,
    isBare,
    action,
    dicom: { modality, patient, transferSyntaxes: [...new Set(members.map(({ syntax }) => syntax))] },
    read(index) {
      const { name, frame } = frames[index];
      return naming(entries.length > 1 ? name : "", async () => {
        if (last?.name !== name) last = { name, instance: await readInstance(byName.get(name) as Entry) };
        const source = await Frame.read(last.instance, frame);
        return { values: source.hounsfield(), padding: source.padding, source };
      });
    },
  };
}
