import { mkdir, readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { stringify } from "csv-stringify/sync";
import pLimit from "p-limit";
import { checkScale, type Scale } from "../../correction/calibration.ts";
import { checkThreshold } from "../../correction/methods.ts";
import type { MetalMethod } from "../../metal/correct.ts";
import { isClassical } from "../../metal/correct.ts";
import { checkViewCount } from "../../simulation/paper-protocol.ts";
import type { SparseMethod } from "../../sparse/correct.ts";
import { InputError, UsageError } from "../../volume/errors.ts";
import { clamp } from "../../volume/image.ts";
import { findScans } from "../batch/discovery.ts";
import { failure, type Job, LEDGER, type Outcome, runJob, signatureOf } from "../batch/job.ts";
import { connectQueue, runOnQueue } from "../batch/queue.ts";
import { chooseDevice, type DeviceOptions } from "../devices.ts";
import { statOf, withFile } from "../io/files.ts";
import { checkApart, writeWhole } from "../io/output.ts";
import { coresFor, type JobOptions } from "../pool.ts";
import { checkChoice } from "./checks.ts";

export interface BatchProgress {
  /** In slices. */
  done: number;
  total: number;
  scansDone: number;
  scans: number;
  /** Undefined until something has been cleaned. */
  secondsLeft?: number;
}

export interface BatchOptions extends DeviceOptions, JobOptions<BatchProgress> {
  kind: "metal" | "sparse";
  /** A folder with CT series and volume files at any depth. */
  input: string;
  output: string;
  method?: MetalMethod | SparseMethod;
  model?: string;
  /** For `sparse`: how many parallel views the images were made from. */
  views?: number;
  /** For `metal`: a region that reaches this value, in HU, is metal. */
  threshold?: number;
  /** As for `metal` and `sparse`; it applies to every scan. */
  scale?: Scale;
  /** As "3/16": only the third of every sixteen scans. */
  shard?: string;
  /** The URL of a Redis or Valkey server, whose workers do the cleaning. */
  queue?: string;
  /** Also writes into a folder, and over outputs, that no batch made. */
  force?: boolean;
  onWarning?: (message: string) => void;
}

export interface BatchResult {
  /** The path of the CSV, which has a line for each of `scans`. */
  table: string;
  scans: (Outcome & { scan: string })[];
}

const COLUMNS = [
  "scan",
  "status",
  "slices",
  "changedSlices",
  "rmsChangeHu",
  "largestChangeHu",
  "calibrated",
  "seconds",
  "cause",
  "warnings",
];

/** Cleans every scan under a folder. One that fails does not stop the rest, nor reject: see its `status`. */
export async function batch(options: BatchOptions): Promise<BatchResult> {
  const { kind, method, views, threshold, scale, force, signal } = options;
  const [input, output, model] = [
    resolve(options.input),
    resolve(options.output),
    options.model && resolve(options.model),
  ];
  checkChoice("kind", kind, ["metal", "sparse"]);
  if (views !== undefined && kind !== "sparse") throw new UsageError("--views is for sparse");
  if (views !== undefined) checkViewCount(views);
  if (threshold !== undefined && kind !== "metal") throw new UsageError("--threshold applies only to metal");
  checkThreshold(threshold);
  checkScale(scale);
  if (options.queue !== undefined && (options.device ?? options.threads) !== undefined) {
    throw new UsageError("with --queue, give --device and --threads to each worker");
  }
  const cores = coresFor(options);
  const [shard, shards] = shardOf(options.shard);
  const signature = await signatureOf({ kind, method, model, views, threshold, scale });
  await withFile(options.output, async () => {
    await checkApart(output, [input, model]);
    const names = (await statOf(output)) ? await readdir(output) : [];
    if (force || names.includes(LEDGER) || names.every((name) => name.startsWith("."))) return;
    throw new InputError("holds files, but no batch to resume; choose another output, or give --force");
  });

  const connected = options.queue === undefined ? undefined : await connectQueue(options.queue, options.onWarning);
  try {
    const all = await findScans(input, signal);
    if (all.length === 0)
      throw new InputError(`${options.input}: holds no CT series, and no NIfTI, NRRD or MetaImage files`);
    const found = all.filter((_, i) => i % shards === shard - 1);
    await withFile(options.output, () => mkdir(join(output, LEDGER), { recursive: true }));

    const readable = found.filter(({ fault }) => !fault);
    const jobs = readable.map(
      ({ name, files, series }): Job => ({
        kind,
        method,
        model,
        views,
        threshold,
        scale,
        input,
        output,
        name,
        files,
        series,
        force,
        signature,
      }),
    );
    const { outcomes, report } = tally(
      readable.map(({ slices }) => slices),
      options.onProgress,
    );
    if (connected) await runOnQueue(connected, jobs, report, options);
    else {
      const total = readable.reduce((sum, { slices }) => sum + slices, 0);
      const device = isClassical(method) ? undefined : await chooseDevice(total, options);
      // Enough scans at once to fill the cores while one is read or written, also if they are short.
      const usualSlices = readable.map(({ slices }) => slices).sort((a, b) => a - b)[readable.length >> 1] ?? 1;
      const limit = pLimit(clamp(Math.ceil((2 * cores) / usualSlices), 2, 2 * cores));
      const run = async (job: Job, i: number) => {
        signal?.throwIfAborted();
        report(
          i,
          await runJob(job, {
            threads: cores,
            device,
            signal,
            onProgress: ({ done }) => report(i, done),
          }),
        );
      };
      await Promise.allSettled(jobs.map((job, i) => limit(run, job, i)));
      signal?.throwIfAborted();
    }

    const scans = found.map((one) => ({
      scan: one.name,
      ...(one.fault ? failure(new Error(one.fault), input) : outcomes[readable.indexOf(one)]),
    }));
    const table = join(options.output, shards > 1 ? `batch-${shard}-of-${shards}.csv` : "batch.csv");
    const cast = { number: (value: number) => `${Number(value.toFixed(2))}`, boolean: String };
    await writeWhole(table, stringify(scans, { header: true, columns: COLUMNS, escape_formulas: true, cast }));
    return { table, scans };
  } finally {
    connected?.connection.disconnect();
  }
}

function shardOf(text = "1/1"): [shard: number, shards: number] {
  const [, shard, shards] = text.match(/^\s*(\d+)\s*\/\s*(\d+)\s*$/)?.map(Number) ?? [];
  if (!(shard >= 1 && shard <= shards))
    throw new UsageError(`--shard counts from 1, as in 1/16 to 16/16, not "${text}"`);
  return [shard, shards];
}

/** `report` takes a scan's outcome, or how many of its slices are done. */
function tally(sizes: number[], onProgress: BatchOptions["onProgress"]) {
  const began = performance.now();
  const outcomes: Outcome[] = [];
  const counts = sizes.map(() => 0);
  const progress = { done: 0, total: sizes.reduce((sum, size) => sum + size, 0), scansDone: 0, scans: sizes.length };
  let passedOver = 0;
  const report = (index: number, news: Outcome | number) => {
    const count = typeof news === "number" ? news : sizes[index];
    if (typeof news !== "number") {
      outcomes[index] = news;
      progress.scansDone++;
      if (news.status !== "cleaned") passedOver += count - counts[index];
    }
    progress.done += count - counts[index];
    counts[index] = count;
    const pace = (performance.now() - began) / 1000 / (progress.done - passedOver);
    onProgress?.({
      ...progress,
      secondsLeft: Number.isFinite(pace) ? pace * (progress.total - progress.done) : undefined,
    });
  };
  return { outcomes, report };
}
