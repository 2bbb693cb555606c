// One scan of a cohort. The same code runs it here or on a queue's worker.

import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdir, readFile, rename, rm, stat } from "node:fs/promises";
import { createRequire } from "node:module";
import { isAbsolute, join, sep } from "node:path";
import { z } from "zod";
import { METAL_METHODS, type MetalMethod } from "../../metal/correct.ts";
import { SPARSE_METHODS, type SparseMethod } from "../../sparse/correct.ts";
import { InputError } from "../../volume/errors.ts";
import { metal } from "../commands/metal.ts";
import { sparse } from "../commands/sparse.ts";
import { filesUnder, statOf, withFile } from "../io/files.ts";
import { checkApart, staged, writeWhole } from "../io/output.ts";
import { rawFormatOf, withScan } from "../io/read-scan.ts";
import { checkScanOutput } from "../io/write-scan.ts";
import { loadCorrector, loadSparseModel } from "../models.ts";
import type { JobOptions } from "../pool.ts";

/** In the output folder: a receipt for each scan, and the drafts of those that are being written. */
export const LEDGER = ".destreak";

const absolute = z.string().refine(isAbsolute);
const relative = z
  .string()
  .refine((path) => !isAbsolute(path) && path.split(/[/\\]/).every((part) => !part.startsWith(".")));
const recipeSchema = z.object({
  kind: z.enum(["metal", "sparse"]),
  method: z.enum([...METAL_METHODS, ...SPARSE_METHODS]).optional(),
  model: absolute.optional(),
  views: z.number().optional(),
  threshold: z.number().optional(),
  scale: z.union([z.enum(["auto", "hu"]), z.tuple([z.number(), z.number()]).readonly()]).optional(),
});
export const jobSchema = recipeSchema.extend({
  input: absolute,
  output: absolute,
  name: relative.min(1),
  files: z.array(relative).min(1),
  series: z.string().optional(),
  force: z.boolean().optional(),
  /** See `signatureOf`. */
  signature: z.string(),
});
export type Job = z.infer<typeof jobSchema>;

export interface Outcome {
  status: "cleaned" | "skipped" | "failed";
  slices?: number;
  changedSlices?: number;
  rmsChangeHu?: number;
  largestChangeHu?: number;
  calibrated?: boolean;
  seconds?: number;
  cause?: string;
  /** The warnings of the correction, joined by spaces. */
  warnings?: string;
}

interface Receipt {
  fingerprint?: string;
  /** Of the output, to notice one that has lost a file. */
  bytes?: number;
  outcome?: Outcome;
}

export const sha256 = (data: string | Uint8Array) => createHash("sha256").update(data).digest("hex");

/** All that decides a result, but for the input: our version, the method, its weights and its options. */
export async function signatureOf(recipe: z.infer<typeof recipeSchema>): Promise<string> {
  const { kind, method, model, views, threshold, scale = "auto" } = recipe;
  const loaded = await (kind === "metal"
    ? loadCorrector(method as MetalMethod, model)
    : loadSparseModel(method as SparseMethod, model));
  const network = "network" in loaded ? loaded.network : "bytes" in loaded ? loaded : undefined;
  const { version } = createRequire(import.meta.url)("../../../package.json");
  // Defaults add nothing, so that receipts written without these options stay valid.
  const overrides = threshold === undefined && scale === "auto" ? [] : [threshold, scale];
  return sha256(JSON.stringify([version, kind, network ? sha256(network.bytes) : method, views, ...overrides]));
}

export function failure(error: Error, ...folders: string[]): Outcome {
  return {
    status: "failed",
    cause: folders.reduce(
      (text, folder) => text.replaceAll(folder + sep, "").replaceAll(`${folder}: `, ""),
      error.message,
    ),
  };
}

/** The places that a job writes to. */
export function placesOf({ output, name }: Job) {
  const own = join(output, LEDGER, sha256(name).slice(0, 32));
  return { target: join(output, name), receiptPath: `${own}.json`, drafts: own };
}

/** Cleans the scan, unless its receipt says that this very work was done. A scan that fails gives its cause. */
export async function runJob(job: Job, options: JobOptions & { device?: string }): Promise<Outcome> {
  const began = performance.now();
  const { kind, files, series, method, model, views, threshold, scale } = job;
  const { target, receiptPath, drafts } = placesOf(job);
  const isVolume = series === undefined && rawFormatOf(files[0]) !== undefined;
  const input = isVolume ? join(job.input, files[0]) : job.input;
  const receipt = () =>
    readFile(receiptPath, "utf8")
      .then((text): Receipt => JSON.parse(text))
      .catch(() => undefined);
  let fingerprint: string | undefined;
  const finished = async () => {
    const { fingerprint: done, bytes, outcome } = (await receipt()) ?? {};
    return done && done === fingerprint && bytes === (await bytesAt(target).catch(() => -1)) ? outcome : undefined;
  };
  const attempt = join(drafts, randomUUID());
  try {
    const read = isVolume
      ? await withScan(input, {}, async ({ companions = [] }) => [input, ...companions])
      : files.map((file) => join(input, file));
    fingerprint = await fingerprintOf(job.signature, [...new Set(read)], options.signal);
    const earlier = await finished();
    if (earlier) return { ...earlier, status: "skipped" };

    await withFile(target, () => checkApart(target, [job.input, model]));
    // A receipt, also an empty one, says that what is at the target is ours to replace.
    const isOurs = (await receipt()) !== undefined;
    await checkScanOutput(isVolume ? target : target + sep, { inputs: [], force: job.force || isOurs });
    await writeWhole(receiptPath, "{}");
    await withFile(drafts, () => mkdir(attempt, { recursive: true }));
    const output = join(attempt, isVolume ? `scan${job.name.match(/\.\w+(\.gz)?$/i)?.[0]}` : "scan");
    const warnings: string[] = [];
    const onWarning = (message: string) => warnings.push(message.replace(input, "The scan"));
    const common = {
      ...options,
      input,
      output,
      series,
      model,
      scale,
      onWarning,
      files: isVolume ? undefined : files,
      sharesCores: true,
    };
    const { slices, changedSlices, rmsChangeHu, largestChangeHu, calibrated } = await (kind === "metal"
      ? metal({ ...common, method: method as MetalMethod, threshold })
      : sparse({ ...common, method: method as SparseMethod, views }));

    const seconds = (performance.now() - began) / 1000;
    const outcome: Outcome = {
      status: "cleaned",
      slices,
      changedSlices,
      rmsChangeHu,
      largestChangeHu,
      calibrated,
      seconds,
      warnings: warnings.join(" ") || undefined,
    };
    const bytes = await bytesAt(output);
    await staged(target, (draft) => withFile(target, () => rename(output, draft)));
    await writeWhole(receiptPath, JSON.stringify({ fingerprint, bytes, outcome } satisfies Receipt));
    await discard(drafts);
    return outcome;
  } catch (error) {
    await rm(attempt, { recursive: true, force: true }).catch(() => {});
    options.signal?.throwIfAborted();
    // Another worker that was given the same scan may have finished it, and taken this one's draft away.
    return (await finished()) ?? failure(error as Error, attempt, job.input, job.output);
  }
}

/** Removes what killed attempts left. It is moved first, so that one that still runs fails whole. */
async function discard(drafts: string): Promise<void> {
  const aside = `${drafts}-${randomUUID()}`;
  await rename(drafts, aside).catch(() => {});
  await rm(aside, { recursive: true, force: true });
}

async function fingerprintOf(signature: string, paths: string[], signal?: AbortSignal): Promise<string> {
  const hash = createHash("sha256").update(signature);
  for (const path of paths) {
    await withFile(path, async () => {
      if (!(await stat(path)).isFile()) throw new InputError("is no file");
      for await (const chunk of createReadStream(path, { highWaterMark: 2 ** 20, signal })) hash.update(chunk);
    });
  }
  return hash.digest("hex");
}

async function bytesAt(path: string): Promise<number> {
  const names = (await statOf(path))?.isDirectory() ? await filesUnder(path) : [""];
  const sizes = await Promise.all(names.map(async (name) => (await stat(join(path, name))).size));
  return sizes.reduce((sum, size) => sum + size, 0);
}
