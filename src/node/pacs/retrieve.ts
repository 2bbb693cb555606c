import { MIMEType } from "node:util";
import { parseMultipart } from "@remix-run/multipart-parser";
import { inOrderOn } from "../../correction/in-order.ts";
import { dicomScan, type Entry, indexImages, MAX_FILE_BYTES, PEEK_BYTES } from "../../formats/dicom/folder.ts";
import { chooseSeries, type SeriesChoice } from "../../formats/dicom/series.ts";
import type { Scan } from "../../formats/scan.ts";
import { InputError, UsageError } from "../../volume/errors.ts";
import { MAX_SLICES } from "../../volume/limits.ts";
import { addressOf, authorizationFor } from "./address.ts";
import { Client, type JsonDataSet, jsonOf, textOf } from "./client.ts";
import { Spool } from "./spool.ts";

const TAGS = { instance: "00080018", modality: "00080060", series: "0020000E", number: "00200011", count: "00201209" };
const PAGE_SIZE = 500;
/** With the reading ahead, six requests at once. */
const STREAMS = 2;

/** The series at a study's or a series' URL, through QIDO-RS and WADO-RS. */
export async function retrieveScan(url: string, options: SeriesChoice & { signal?: AbortSignal }): Promise<Scan> {
  const { root, study, series = options.series } = addressOf(url);
  if (!study) throw new UsageError("a DICOMweb input must end in /studies/UID or /studies/UID/series/UID");
  const client = new Client(`${root}/studies/${study}/series`, authorizationFor(url, "input"), options.signal);
  const spool = await Spool.open();
  try {
    const download = async (seriesUid: string, uid: string): Promise<Entry> => {
      const bytes = await instanceAt(client, `/${seriesUid}/instances/${uid}`);
      const read = await spool.add(bytes);
      // The extension says that it must be DICOM, and so is never passed over.
      return { name: `${uid}.dcm`, size: bytes.length, peek: () => read(PEEK_BYTES), read: () => read() };
    };
    const { uid, instances } = await seriesIn(client, { ...options, series }, download);
    const entries: Entry[] = [];
    const { signal } = options;
    const arriving = inOrderOn(
      STREAMS,
      instances.length,
      (i) => instances[i],
      { signal },
      (one) => download(uid, one),
    );
    for await (const entry of arriving) entries.push(entry);
    const members = chooseSeries(await indexImages(entries, signal), { anyImage: options.anyImage });
    return { ...dicomScan(entries, members), close: () => spool.close() };
  } catch (error) {
    await spool.close();
    throw error;
  }
}

async function seriesIn(
  client: Client,
  { series, anyImage }: SeriesChoice,
  download: (series: string, uid: string) => Promise<Entry>,
) {
  const all = await search(client, "", TAGS.series);
  const named = [...all].filter(([uid, facts]) => [undefined, uid, textOf(facts, TAGS.number)].includes(series));
  const ct = named.filter(([, facts]) => ["CT", ""].includes(textOf(facts, TAGS.modality)));
  const found = [];
  for (const [uid, facts] of ct.length === 0 && (anyImage || named.length === 1) ? named : ct) {
    const instances = [...(await search(client, `/${uid}/instances`, TAGS.instance)).keys()];
    const expected = Number(textOf(facts, TAGS.count));
    if (instances.length < expected)
      throw new InputError(`the server lists ${instances.length} of a series' ${expected} instances`);
    if (instances.length === 0) continue;
    // Scouts and dose reports are CT too. Only their files tell.
    const [sample] =
      ct.length > 1
        ? await indexImages([await download(uid, instances[instances.length >> 1])])
        : [{ isCtSlice: true }];
    if (sample?.isCtSlice) found.push({ uid, instances, number: textOf(facts, TAGS.number).replace(/[^\d-]/g, "") });
  }
  if (found.length === 1) return found[0];
  if (found.length === 0)
    throw new InputError(`the server has no such ${all.size === 0 ? "study" : "CT series in that study"}`);
  const areNumbered = new Set(found.map(({ number }) => number).filter(Boolean)).size === found.length;
  const choices = found.map(
    ({ uid, number, instances }) => `${areNumbered ? number : uid} (${instances.length} files)`,
  );
  throw new InputError(`holds ${found.length} series; choose one with --series: ${choices.join(", ")}`);
}

/** Every page of a QIDO-RS search, by the UID under `tag`. A server may send fewer than it was asked for. */
async function search(client: Client, path: string, tag: string): Promise<Map<string, JsonDataSet>> {
  const found = new Map<string, JsonDataSet>();
  for (let offset = 0; ; ) {
    const reply = await client.request(`${path}?limit=${PAGE_SIZE}&offset=${offset}`, {
      accept: "application/dicom+json",
    });
    const page = jsonOf(reply) ?? [];
    if (!Array.isArray(page) || !page.every((item) => /^[\d.]*\d$/.test(textOf(item, tag)))) {
      throw new InputError("the server's reply is no list of UIDs; check the service's root");
    }
    const before = found.size;
    for (const item of page) found.set(textOf(item, tag), item);
    if (found.size > MAX_SLICES) throw new InputError(`has more than the limit of ${MAX_SLICES} slices`);
    if (found.size === before) {
      const hasMore =
        page.length >= PAGE_SIZE || /additional results|more results/i.test(reply.headers.get("warning") ?? "");
      if (page.length > 0 && hasMore)
        throw new InputError("the server sends its first page of results again, and not the rest");
      return found;
    }
    offset += page.length;
  }
}

/** As it is stored, without being decompressed on the way. */
async function instanceAt(client: Client, path: string): Promise<Uint8Array> {
  const accept = 'multipart/related; type="application/dicom"; transfer-syntax=*';
  const { headers, body } = await client.request(path, { accept });
  try {
    const type = new MIMEType(headers.get("content-type") ?? "");
    if (type.essence === "application/dicom") return body;
    const limits = { maxFileSize: MAX_FILE_BYTES, maxTotalSize: MAX_FILE_BYTES };
    const [part] = [...parseMultipart(body, { boundary: type.params.get("boundary") ?? "", ...limits })];
    return part.bytes;
  } catch {
    throw new InputError("the server's reply for an instance is empty, cut short or not DICOM");
  }
}
