import { once } from "node:events";
import { realpath } from "node:fs/promises";
import { join, sep } from "node:path";
import { InputError } from "../../volume/errors.ts";
import { failure, type Job, jobSchema, type Outcome, placesOf, runJob, signatureOf } from "../batch/job.ts";
import { connectQueue, QUEUE_NAME } from "../batch/queue.ts";
import { chooseDevice, type DeviceOptions } from "../devices.ts";
import { withFile } from "../io/files.ts";
import { realLocation } from "../io/output.ts";
import { coresFor } from "../pool.ts";

export interface WorkerOptions extends DeviceOptions {
  /** The URL of a Redis or Valkey server. */
  queue: string;
  /** The folders under which it may read and write. By default, the current one. */
  roots?: string[];
  /** Stops it. Scans that it was working on go back to the queue. */
  signal?: AbortSignal;
  onProgress?: (progress: { outcome: Outcome }) => void;
  onWarning?: (message: string) => void;
}

/** A worker that has said nothing for this long is taken for dead, and its scan is given to another. */
const LOCK_MS = 10000;
const MOST_DEATHS_A_SCAN = 3;
/** While one scan is read or written, the other keeps the cores busy. */
const SCANS_AT_ONCE = 2;

/** Cleans the scans of `batch --queue` until the signal stops it. */
export async function worker(options: WorkerOptions): Promise<void> {
  const { signal = new AbortController().signal, onProgress, onWarning } = options;
  const threads = coresFor(options);
  const device = await chooseDevice(Infinity, options);
  const roots = await Promise.all(
    (options.roots ?? ["."]).map((root) => withFile(root, async () => join(await realpath(root), sep))),
  );
  const { Worker, WaitingError, connection } = await connectQueue(options.queue, onWarning);
  const running = new Set<Promise<unknown>>();

  const taker = new Worker<unknown, Outcome>(
    QUEUE_NAME,
    async (queued, token) => {
      const report = ({ done }: { done: number }) => void queued.updateProgress(done).catch(() => {});
      const work = accepted(queued.data, roots).then((job) =>
        runJob(job, { threads, device, signal, onProgress: report }),
      );
      const outcome = await track(running, work).catch(async (error: Error) => {
        if (!signal.aborted) return failure(error);
        await queued.moveToWait(token);
        throw new WaitingError();
      });
      onProgress?.({ outcome });
      return outcome;
    },
    {
      connection,
      concurrency: SCANS_AT_ONCE,
      lockDuration: LOCK_MS,
      stalledInterval: LOCK_MS / 4,
      maxStalledCount: MOST_DEATHS_A_SCAN,
    },
  );
  // The connection has said so already.
  taker.on("error", () => {});
  if (!signal.aborted) await once(signal, "abort");
  await taker.close(connection.status !== "ready");
  await Promise.allSettled(running);
  connection.disconnect();
}

function track<T>(running: Set<Promise<unknown>>, work: Promise<T>): Promise<T> {
  running.add(work);
  return work.finally(() => running.delete(work));
}

/** Whoever can write to the queue can name any path, so each is followed through its links and held to the roots. */
async function accepted(data: unknown, roots: string[]): Promise<Job> {
  const { data: job } = jobSchema.safeParse(data);
  if (!job) throw new InputError("the worker cannot read this job; use one version of destreak everywhere");
  const paths = [
    ...job.files.map((file) => join(job.input, file)),
    ...Object.values(placesOf(job)),
    ...(job.model ? [job.model] : []),
  ];
  for (const path of paths) {
    const place = await realLocation(path);
    if (!roots.some((root) => place.startsWith(root))) {
      throw new InputError(`${path}: lies outside the worker's roots; start the worker with --root`);
    }
  }
  if ((await signatureOf(job)) !== job.signature) {
    throw new InputError("the worker has another version of destreak, or another model, than the batch");
  }
  return job;
}
