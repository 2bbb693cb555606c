import { setTimeout } from "node:timers/promises";
import { InputError, UsageError } from "../../volume/errors.ts";
import { type Job, type Outcome, sha256 } from "./job.ts";

export const QUEUE_NAME = "destreak";
const POLL_MS = 500;
const CONNECT_MS = 5000;

/** Checks that the server answers. After that, a connection that is lost is tried again for as long as it takes. */
export async function connectQueue(url: string, onWarning?: (message: string) => void) {
  if (!/^rediss?:\/\//.test(url) || !URL.canParse(url))
    throw new UsageError("--queue takes a URL such as redis://host:6379");
  const [{ Queue, Worker, WaitingError }, { Redis }] = await Promise.all([import("bullmq"), import("ioredis")]).catch(
    (cause) => {
      throw new InputError("a queue needs two more packages: npm install bullmq ioredis", { cause });
    },
  );
  const password = process.env.DESTREAK_QUEUE_PASSWORD;
  const { host } = new URL(url);
  const probe = new Redis(url, { password, lazyConnect: true, retryStrategy: null, connectTimeout: CONNECT_MS });
  let reason = "no answer";
  probe.on("error", ({ code, message }: NodeJS.ErrnoException) => {
    reason = code ?? message.split(" ")[0];
  });
  try {
    await probe.connect();
  } catch {
    throw new InputError(`the queue at ${host} cannot be used (${reason})`);
  } finally {
    if (probe.status !== "end") probe.disconnect();
  }

  const connection = new Redis(url, { password, maxRetriesPerRequest: null });
  let isLost = false;
  connection.on("ready", () => {
    isLost = false;
  });
  connection.on("error", () => {
    if (!isLost) onWarning?.(`The queue at ${host} is out of reach; waiting for it.`);
    isLost = true;
  });
  return { Queue, Worker, WaitingError, connection };
}

/** Rejects as soon as the signal does, as a command to a server that is away waits for it. */
async function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  signal?.throwIfAborted();
  const listening = new AbortController();
  const aborted = new Promise<never>((_, reject) => {
    signal?.addEventListener("abort", () => reject(signal.reason), { signal: listening.signal });
  });
  return Promise.race([work, aborted]).finally(() => listening.abort());
}

/**
 * Hands the jobs to the workers, and reports on each. It asks rather than listens, and adds again whatever the server
 * does not have, so the server may restart and lose everything.
 */
export async function runOnQueue(
  { Queue, connection }: Awaited<ReturnType<typeof connectQueue>>,
  jobs: Job[],
  report: (index: number, outcome: Outcome | number) => void,
  { signal, onWarning }: { signal?: AbortSignal; onWarning?: (message: string) => void },
): Promise<void> {
  const queue = new Queue<Job, Outcome>(QUEUE_NAME, { connection });
  // The connection has said so already.
  queue.on("error", () => {});
  const pending = new Map(jobs.map((job, index) => [index, `scan-${sha256(JSON.stringify(job))}`]));
  const poll = async (index: number, jobId: string, isFirst: boolean) => {
    const queued = await queue.getJob(jobId);
    if (!queued) return queue.add("scan", jobs[index], { jobId });
    if (!queued.finishedOn) return report(index, Number(queued.progress) || 0);
    await queued.remove();
    // What an earlier batch left may be out of date. Done again, it is skipped if it is not.
    if (isFirst) return;
    pending.delete(index);
    report(index, queued.returnvalue ?? { status: "failed", cause: `the queue gave it up: ${queued.failedReason}` });
  };
  try {
    if (jobs.length > 0 && (await unlessAborted(queue.getWorkersCount(), signal)) === 0) {
      onWarning?.("No worker has joined the queue yet; start one with destreak worker.");
    }
    for (let isFirst = true; pending.size > 0; isFirst = false) {
      await unlessAborted(Promise.all([...pending].map(([index, id]) => poll(index, id, isFirst))), signal);
      if (pending.size > 0) await setTimeout(POLL_MS, undefined, { signal });
    }
  } finally {
    await queue.close();
  }
}
