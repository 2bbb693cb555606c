import { createHash, randomUUID } from "node:crypto";
import { type Keyword, keyOf } from "../../formats/dicom/dictionary.ts";
import { uidFrom } from "../../formats/dicom/encode.ts";
import { Instance } from "../../formats/dicom/instance.ts";
import { seriesWriter } from "../../formats/dicom/writer.ts";
import { bytesOf } from "../../formats/raw-layout.ts";
import type { ScanSlice } from "../../formats/scan.ts";
import { InputError } from "../../volume/errors.ts";
import type { Placement } from "../../volume/volume.ts";
import { withFile } from "../io/files.ts";
import { addressOf, authorizationFor } from "./address.ts";
import { ATTEMPTS, Client, type JsonDataSet, jsonOf, textOf } from "./client.ts";
import { Spool } from "./spool.ts";

const FILES_A_REQUEST = 16;
const TAGS = { failed: "00081198", stored: "00081199", instance: "00081155", reason: "00081197" };
const ALREADY_THERE = `${0x0111}`;
const CONFLICT = 409;

export interface Upload {
  url: string;
  placement: Placement;
  description: string;
  /** Where the scan came from, which decides whose credentials the server may see. */
  input?: string;
  signal?: AbortSignal;
}

/**
 * Has `produce` add each slice, and only then sends the series through STOW-RS. Its UIDs follow from its content, so
 * sending it again, also by a second run of the command, completes it and makes no second one.
 */
export async function storeSlices<T>(
  upload: Upload,
  produce: (add: (slice: ScanSlice) => Promise<void>) => Promise<T>,
): Promise<T> {
  const { url, placement, description, input, signal } = upload;
  const client = new Client(addressOf(url).root, authorizationFor(url, "output", input), signal);
  const fileOf = seriesWriter(placement, description);
  const content = createHash("sha256").update(
    JSON.stringify([description, placement.positions, placement.columnStep, placement.rowStep]),
  );
  const files: (() => Promise<Uint8Array>)[] = [];
  let hasStudy = false;
  const spool = await Spool.open();
  try {
    const result = await produce(async (slice) => {
      hasStudy = slice.source !== undefined;
      const origin = (["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"] as const).map((name) =>
        slice.source?.instance.text(name),
      );
      content.update(`${origin}`).update(bytesOf(slice.values));
      files.push(await withFile(url, () => spool.add(fileOf(slice)[1])));
    });
    const seed = content.digest("hex");
    const refusals: string[] = [];
    for (let first = 0; first < files.length; first += FILES_A_REQUEST) {
      const group = files
        .slice(first, first + FILES_A_REQUEST)
        .map(async (read, i) => withUids(await read(), seed, first + i, hasStudy));
      const stopped = (error: Error) => {
        if (!(error instanceof InputError) || first === 0) throw error;
        throw new InputError(
          `${error.message}; ${first} of ${files.length} slices were sent, and the same command completes the series`,
        );
      };
      refusals.push(
        ...(await withFile(url, async () => send(client, new Map(await Promise.all(group))).catch(stopped))),
      );
      if (refusals.length === 0) continue;
      const stored = first + group.length - refusals.length;
      throw new InputError(
        `${url}: the server stored ${stored} of ${files.length} slices, and refused others (${[...new Set(refusals)].join(", ")}); the same command completes the series`,
      );
    }
    return result;
  } finally {
    await spool.close();
  }
}

/** Overwrites the UIDs that were drawn at random. Ours all have one length. */
function withUids(bytes: Uint8Array, seed: string, index: number, hasStudy: boolean): [uid: string, bytes: Uint8Array] {
  const { elements } = new Instance(bytes, (deflated) => deflated).dataSet;
  const overwrite = (keyword: Keyword, name: string = keyword) => {
    const uid = uidFrom(createHash("sha256").update(`${seed} ${name}`).digest("hex"));
    bytes.set(new TextEncoder().encode(uid), elements[keyOf(keyword)].dataOffset);
    return uid;
  };
  if (!hasStudy) for (const keyword of ["StudyInstanceUID", "FrameOfReferenceUID"] as const) overwrite(keyword);
  overwrite("SeriesInstanceUID");
  overwrite("MediaStorageSOPInstanceUID", `${index}`);
  return [overwrite("SOPInstanceUID", `${index}`), bytes];
}

/** Sends the files, and again those that were refused. Gives the reason for each that still is. */
async function send(client: Client, files: Map<string, Uint8Array>): Promise<string[]> {
  for (let attempt = 1; ; attempt++) {
    const boundary = randomUUID();
    const parts = [...files.values()].flatMap((bytes) => [
      `--${boundary}\r\nContent-Type: application/dicom\r\n\r\n`,
      bytesOf(bytes),
      "\r\n",
    ]);
    const headers = {
      accept: "application/dicom+json",
      "content-type": `multipart/related; type="application/dicom"; boundary=${boundary}`,
    };
    const reply = await client.request("/studies", headers, new Blob([...parts, `--${boundary}--`]), CONFLICT);
    const [report] = [jsonOf(reply) ?? {}].flat() as JsonDataSet[];
    const listed = (tag: string) =>
      new Map(
        ((report?.[tag]?.Value ?? []) as JsonDataSet[]).map((item) => [
          textOf(item, TAGS.instance),
          textOf(item, TAGS.reason),
        ]),
      );
    const [failed, stored] = [listed(TAGS.failed), listed(TAGS.stored)];
    // Only a plain 200 vouches for a file that the reply does not name.
    const isVouchedFor = reply.status === 200 && failed.size === 0 && stored.size === 0;
    for (const uid of files.keys()) {
      if (failed.has(uid) ? failed.get(uid) === ALREADY_THERE : stored.has(uid) || isVouchedFor) files.delete(uid);
    }
    if (files.size === 0 || attempt === ATTEMPTS) {
      return [...files.keys()].map((uid) =>
        failed.get(uid) ? `reason 0x${Number(failed.get(uid)).toString(16)}` : "no reason given",
      );
    }
    await client.pause(attempt);
  }
}
